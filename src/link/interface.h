// What a link asks of its caller, and what it gives back. link.h explains the link itself.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/archive.h"
#include "format/thread_locals.h"
#include "support/address_range.h"
#include "support/bump_allocator.h"
#include "support/concurrent_index.h"
#include "support/name_table.h"
#include "support/workers.h"

namespace orclink::link {

struct Definitions;

// A symbol of a finished image.
struct Definition {
  std::string_view file() const;

  Name name;             // A local symbol's name has no hash.
  uint64_t address = 0;  // For a thread-local, its offset in the block.
  uint64_t size = 0;     // If the object gave none, the rest of its section.
  const Definitions* image = nullptr;
  uint32_t file_index = 0;
  bool is_global : 1 = false;
  bool is_hidden : 1 = false;
  bool is_code : 1 = false;
  bool names_function : 1 = false;  // Tools should call the code at these addresses by this name.
  bool is_readable : 1 = false;     // It is neither thread-local nor just a number.
  bool is_writable : 1 = false;
  bool is_thread_local : 1 = false;
};

// An image's symbol table. It does not point into the input, and a NUL follows each name.
struct Definitions : NoCopy {
  // The local functions, then the global symbols.
  std::span<const Definition> list;
  // In link order, with the archive members that were needed.
  std::span<const std::string_view> files;
  std::string_view label;                           // What the image is called.
  std::unique_ptr<char[]> storage;                  // Backs `list`, `files` and `label`.
  std::shared_ptr<format::TlsBlock> thread_locals;  // The caller sets this.
};

inline std::string_view Definition::file() const { return image->files[file_index]; }

// Where a name that the module does not define was found.
struct Import {
  enum class Source : uint8_t { kNowhere, kCaller, kBuiltin, kModule, kHost };

  Source source = Source::kNowhere;
  uint64_t address = 0;
  const Definition* definition = nullptr;  // Set if another module defines the name.
  bool is_thread_local = false;
  bool is_deferred = false;  // Its address comes later, with Link::BindDeferredImports.
  bool is_compiler_helper = false;
  bool is_function = false;  // False if that is not known.
  // If not 0, the import is called through a thunk that sets the argument with this index to
  // Environment::module.
  uint8_t module_argument = 0;
  // If not 0, the import is constant data of this size, and the image gets a copy within reach.
  uint8_t constant_size = 0;
};

// Everything outside the module. A link learns of the process only through this.
class Environment {
 public:
  // Gets a name that a library uses, and whether the library has a definition to fall back on.
  using ExportFilter = FunctionRef<bool(std::string_view, bool)>;

  // True if the caller gave this name an address, so that no archive is searched for it.
  virtual bool IsSupplied(Name /*name*/) { return false; }
  // True if a library that comes before this archive defines the name, so that no member is needed.
  virtual bool IsDefinedBefore(const format::Archive& /*archive*/, Name /*name*/) { return false; }
  // A library that an object asks for. Returns it if it is an archive.
  virtual std::shared_ptr<const format::Archive> AddDefaultLibrary(std::string_view /*name*/) {
    return nullptr;
  }
  // Called before any Find, once it is known what the module could offer to its libraries.
  virtual void OpenLibraries(ExportFilter /*module_offers*/) {}
  // A hidden name must not come from another module or from the host.
  virtual Import Find(Name name, bool is_hidden, bool used_as_thread_local) = 0;
  // False if FindOverride need not be asked. It may be called on several threads at once.
  virtual bool MayOverride(Name /*name*/) const { return false; }
  // A definition that overrides one of the module's own visible definitions, weak or strong.
  virtual Import FindOverride(Name /*name*/) { return {}; }
  // Another copy of a variable, to use in place of the module's own. singletons.cc says which
  // variables are shared.
  virtual Import FindInModules(Name /*name*/, uint64_t /*size*/) { return {}; }
  virtual Import FindSingleton(Name /*name*/, uint64_t /*size*/, bool /*is_thread_local*/) {
    return {};
  }
  // Searched for what nothing else defines. It may be null.
  virtual std::shared_ptr<const format::Archive> HelperArchive() { return nullptr; }
  // For hints: the name of a library that defines `name` but is not in scope, or "".
  virtual std::string FindDefiningLibrary(std::string_view /*name*/) { return ""; }

  uint64_t page_size = 4 * kKiB;
  uint64_t module = 0;
  uint64_t lazy_resolver = 0;  // What the slot of an indirect function first points at.
  // The link calls this environment only on the caller's thread, whatever threads it is lent.
  WorkerSupply workers;

 protected:
  ~Environment() = default;
};

// What the earlier links of a growing library offer to the next link.
struct EarlierLinks {
  struct ArchiveSymbol {
    const format::Archive::Member* member = nullptr;
    uint64_t rank = 0;  // The member's place among those of all the archives.
  };

  explicit EarlierLinks(const ConcurrentIndex<Definition>& globals) : globals(globals) {}

  const ConcurrentIndex<Definition>& globals;
  NameTable<bool> groups;
  BumpAllocator group_names;
  // One index for all the archives, so that links do not slow down as archives accumulate.
  std::unordered_map<std::shared_ptr<const format::Archive>, bool> archives;  // True once indexed.
  NameTable<ArchiveSymbol> archive_symbols;
  uint64_t member_count = 0;
};

// An image takes two ranges of memory. The first holds code and constants, and the second data.
struct MemoryNeeds {
  uint64_t code_size = 0;
  uint64_t code_alignment = 1;
  uint64_t data_size = 0;
  uint64_t data_alignment = 1;
  // The code and this much of the data must lie within `reach`, and within 2 GiB of each other.
  uint64_t near_data_size = 0;
  AddressRange reach = AddressRange::Everything();
  uint64_t frame_count = 0;
  bool maps_files = false;  // Some chunk may stay in its file.
};

// The code that must run before and after an image is used. Linking runs none of it.
struct Initializers {
  std::vector<uint64_t> indirect_function_slots;
  std::vector<uint64_t> constructors;  // In the order to run.
  std::vector<format::Callback> callbacks;
  // Both lists of destructors run from last to first.
  std::vector<uint64_t> priority_destructors;
  std::vector<uint64_t> destructors;
};

// Where an image will lie, and where its bytes are to be written.
struct Placement {
  AddressRange code;
  AddressRange data;
  char* code_bytes = nullptr;
  char* data_bytes = nullptr;  // This memory must hold zeros.
  uint64_t image_base = 0;     // What image-relative addresses count from, if not the code's start.
};

// An input section on its way into the image.
struct SectionCopy {
  const Buffer& input;
  std::string_view content;
  char* output;
  // The section has the same page offset as in its mapped file, so it can be mapped, not copied.
  bool may_stay_in_file;
};

// A variable that the image defines, but for which it uses another module's or a library's copy.
struct SharedVariable {
  std::string name;
  uint64_t address = 0;
  // It is a guard, whose first byte stays 0 until some code constructs the guarded variable.
  bool is_guard = false;
};

// What the caller must do with an image before it runs.
struct Result {
  Initializers initializers;
  uint64_t image_base = 0;
  std::array<AddressRange, 2> constant_pages;  // Within the data, to be made read-only.
  // In the tiny code model the variables follow the code in its range, and must stay writable.
  AddressRange variables_with_code;
  std::vector<format::Frame> frames;  // Sorted by function.
  AddressRange unwind_records;
  AddressRange stubs;
};

// What is known of a link for a report, whether or not it failed.
struct Summary {
  std::vector<std::string_view> visible_functions;
  uint64_t code_bytes = 0;
  uint64_t data_bytes = 0;
};

}  // namespace orclink::link
