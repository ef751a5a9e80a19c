// An object file, in terms that ELF, COFF and Mach-O share.
//
// An object is sections, symbols and relocations. A section is a run of bytes that is placed in
// memory as a whole. A symbol names a place in a section, or asks for a place in some other file. A
// relocation says that some bytes of a section depend on where a symbol ends up.
//
// Each format has a front end that checks a file and presents it as an Object, so that the linker
// needs no checks of its own and compares no section's name. An Object is a view: its names and
// content point into the input, and relocations are decoded only when the linker asks for them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/cpu.h"
#include "support/address_range.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/text.h"
#include "support/utility.h"

namespace orclink::format {

// A front end may cut one of its file's sections into several, as Mach-O's symbols allow, or make
// one up.
struct Section {
  enum class Role : uint8_t {
    kIgnored,  // It takes no memory: debug information, or a table of the format's own.
    kCode,
    kConstants,  // Read-only once it is relocated.
    kData,
    kThreadLocal,
    kUnwind,        // Records for Object::ListUnwindRecords.
    kConstructors,  // Pointers to functions. The lowest priority runs first.
    kDestructors,   // The same, run in the opposite order.
    kCallbacks,     // Pointers to functions that the system calls, as the section's name says.
    kInitCode,      // Instructions that run before the constructors.
    kFiniCode,      // Instructions that run after the destructors.
  };
  static constexpr uint32_t kNoPriority = 65536;

  // Sections that are gathered lie side by side with all others of their output name, sorted by the
  // rest of their name: COFF's ".data$b" has the output name ".data".
  std::string_view output_name() const { return name.substr(0, name.size() - suffix_size); }
  std::string_view suffix() const { return name.substr(name.size() - suffix_size); }

  std::string_view name;
  const char* content = nullptr;  // Null for zeros.
  uint64_t size = 0;
  uint32_t alignment = 1;
  uint32_t group = 0;  // Its index in Object::groups plus one; 0 if it is in none.
  uint32_t priority = kNoPriority;
  uint16_t suffix_size = 0;
  Role role = Role::kIgnored;
  bool is_gathered : 1 = false;
  bool is_far : 1 = false;       // Code reaches it with 64 bits, so it may lie far away.
  bool is_reversed : 1 = false;  // Its function pointers are in the opposite order.
  // It describes functions, and may still mention one that was discarded with its group.
  bool may_refer_to_discarded : 1 = false;
};

struct Symbol {
  enum class Kind : uint8_t { kUndefined, kInSection, kAbsolute, kCommon };
  // A common symbol beats a weak definition, unless it is weak itself, as all of Mach-O's are.
  enum class Binding : uint8_t { kLocal, kWeak, kGlobal };
  // An indirect function (IFUNC) is a resolver that returns the address of the real function.
  enum class Type : uint8_t {
    kNone,
    kFunction,
    kIndirectFunction,
    kVariable,
    kThreadLocal,
    kSection,
    kFile
  };
  // A protected symbol is seen from outside, but nothing outside can take its place.
  enum class Visibility : uint8_t { kDefault, kProtected, kHidden };

  std::string_view name;  // As in C: without Mach-O's leading underscore.
  uint64_t value = 0;     // An offset in the section, an address, or a common symbol's alignment.
  uint64_t size = 0;      // 0 if unknown. An alias may claim more than its section holds.
  uint32_t section = 0;
  Kind kind = Kind::kUndefined;
  Binding binding = Binding::kLocal;
  Type type = Type::kNone;
  Visibility visibility = Visibility::kDefault;
  bool is_far = false;  // For a common symbol, as for a section.
};

// A COMDAT group holds one copy of an inline function or variable with all that belongs to it,
// which in COFF is its associative sections. Of groups with one signature, the first is kept.
struct Group {
  // COFF may ask that the copies agree, or for the largest copy. Only `section` is compared.
  enum class Selection : uint8_t { kAny, kSameSize, kSameContent, kLargest };

  std::string_view signature;
  uint32_t section = 0;
  uint32_t symbol = 0;  // If not 0, a global symbol whose name is the signature.
  Selection selection = Selection::kAny;
};

// What a relocation refers to, given its symbol.
enum class Referent : uint8_t {
  kNothing,
  kSymbol,
  kCall,  // The symbol, or a stub for it if it is outside the image.
  kSize,
  kGotEntry,    // A pointer to the symbol in the global offset table.
  kGot,         // The start of that table.
  kSubtrahend,  // Writes nothing: the next relocation is measured from this one's symbol.
  // Thread-locals come last. format/thread_locals.h explains them.
  kTlsBlockOffset,
  kTlsThreadOffset,
  kTlsIndexEntry,
  kTlsBlockEntry,
  kTlsThreadOffsetEntry,
  kTlsDescriptorEntry,
};

// A format's relocation type as an operation: the operand gets the referent plus the addend.
struct RelocationType {
  const char* name = nullptr;
  Referent referent = Referent::kNothing;
  cpu::Operand operand;
  bool addend_is_in_entry = false;  // The GOT entry or stub is for the symbol plus the addend.
  bool may_use_veneer = false;
};

struct Relocation {
  const RelocationType* type = nullptr;
  uint32_t offset = 0;
  uint32_t symbol = 0;
  int64_t addend = 0;  // Where the format keeps it at the place, the front end has read it.
};

class Object : NoCopy {
 public:
  // If the module does not define the undefined `symbol`, it gets the definition of `fallback`.
  // These are COFF's weak externals.
  struct WeakAlias {
    uint32_t symbol;
    uint32_t fallback;
    bool prefers_host = false;  // Archives and the process are asked for `symbol` first.
  };
  // Gets a record's offset in its section, and the relocation that names its function.
  using UnwindVisitor = FunctionRef<void(uint64_t, const Relocation&)>;

  virtual ~Object() = default;

  // Replaces `relocations` by those of one section, checked. Throws if one is damaged.
  virtual void ReadRelocations(uint32_t section, std::vector<Relocation>& relocations) const = 0;

  // For a section whose role is kUnwind, with its relocations, which this may reorder.
  virtual void ListUnwindRecords(uint32_t section, std::span<Relocation> relocations,
                                 UnwindVisitor visit) const = 0;

  // The parts of a sparse buffer that only a debugger needs.
  virtual std::vector<BufferPiece> ListDebugPieces() const { return {}; }

  // Reads from the file behind a sparse buffer. An error names this object.
  void ReadPieces(std::span<const BufferPiece> pieces) const {
    try {
      if (buffer.sparse) buffer.sparse->Read(pieces);
    } catch (const Error& error) {
      throw error.After(Printable(name), ": ");
    }
  }

  std::string name;
  Buffer buffer;  // If it is sparse, the content of sections has not been read.
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
  std::vector<Group> groups;
  std::vector<WeakAlias> weak_aliases;
  // Libraries that the object asks to be linked with.
  std::vector<std::string_view> default_libraries;
  // As an archive member, it may replace a common symbol.
  bool is_pulled_for_common_symbols = true;
};

// Where a linked function starts, and the record that says how to unwind it.
struct Frame {
  uint64_t function = 0;
  uint64_t record = 0;
};

// An object after its link, as far as a debugger needs it.
struct PlacedObject {
  const Object* object = nullptr;
  std::vector<std::optional<uint64_t>> section_addresses;  // Nothing if it was left out.
  // For each global symbol, the address of the definition that it is bound to.
  std::vector<uint64_t> symbol_addresses;
};

// An entry of a section whose role is kCallbacks.
struct Callback {
  std::string table;  // The section's name.
  uint64_t address = 0;
};

// A symbol that the system's linker defines if an object asks for it.
struct LinkerSymbol {
  enum class Kind : uint8_t {
    kHeader,  // `offset` bytes into what Format::WriteHeader writes at the start of the image.
    kImageBase,
    kGot,
    kCodeEnd,
    kDataEnd,
    kZerosEnd,
    kSectionStart,  // Of the sections whose output name is `section`.
    kSectionEnd,
    kTlsBlock,  // The block that local-dynamic code adds its offsets to.
  };
  Kind kind;
  std::string_view section;
  uint64_t offset = 0;
};

// One object format on one CPU.
class Format {
 public:
  virtual const cpu::Cpu& cpu() const = 0;

  // Checks every offset, size, index and alignment, except those in relocations. For anything that
  // is not an object of this format, the error says what it is and what to do with it.
  virtual std::unique_ptr<Object> Parse(std::string name, Buffer buffer) const = 0;
  // True if Parse takes a sparse buffer, and fills in all that the Object's methods read.
  virtual bool ParsesSparseBuffers() const { return false; }
  // Throws the error that Parse would, if the first 512 bytes of a file are enough to tell.
  virtual void CheckStart(std::string_view start) const = 0;

  // This CPU's slice of a universal file, which holds an object or an archive for each CPU.
  virtual std::string_view SelectSlice(std::string_view file) const { return file; }

  // The names that a definition answers to, given how an archive's index spells it.
  virtual void ForEachName(std::string_view spelling,
                           FunctionRef<void(std::string_view)> visit) const = 0;
  // "memcpy" for ELF's "memcpy@GLIBC_2.2.5".
  virtual std::string_view WithoutVersion(std::string_view name) const { return name; }

  // For a weak variable in that section: true if C++ gives it one instance in a whole program.
  virtual bool IsSingleton(std::string_view name, const Section& section) const = 0;

  // True if code expects an imported function's name to stand for a nearby stub, as in a DLL.
  virtual bool ImportsFunctionsAsStubs() const { return false; }

  virtual std::optional<LinkerSymbol> FindLinkerSymbol(std::string_view name) const = 0;
  // The image's header, for code that inspects its own image. The code starts with it.
  virtual uint64_t HeaderSize() const = 0;
  virtual void WriteHeader(char* header, AddressRange code, AddressRange data) const = 0;

 protected:
  ~Format() = default;
};

}  // namespace orclink::format
