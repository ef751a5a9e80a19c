// The things that the passes of a link work on.
#pragma once

#include <cstdint>
#include <span>
#include <tuple>

#include "cpu/cpu.h"
#include "format/object.h"
#include "link/interface.h"

namespace orclink::link {

// The first seven are in the order of their addresses, and the first two share pages.
enum class Segment : uint8_t {
  kCode,
  kConstants,
  kBulkConstants,
  kData,
  kZeros,
  kFarConstants,
  kFarData,
  kThreadLocal,  // Its addresses are offsets in the thread-local block.
  kOutside,      // Not part of the image.
};

struct Chunk;
struct InputFile;

// An address that may not be known yet.
struct Target {
  const Chunk* base = nullptr;
  uint64_t offset = 0;

  uint64_t address() const;
  bool is_outside() const;
  Target operator+(uint64_t more) const { return {base, offset + more}; }
};

// A relocation after its symbol is resolved: which operand gets which address.
struct Fixup {
  const cpu::Operand* operand = nullptr;  // Null for a subtrahend, which the next fixup uses.
  Target target;
  uint32_t offset = 0;
};

// A run of bytes that is placed as a whole: an input section, or something that the linker made.
struct Chunk {
  Target start() const { return {this, 0}; }
  Target end() const { return {this, size}; }

  const InputFile* file = nullptr;  // These two are null if the linker made it.
  const format::Section* input = nullptr;
  const char* content = nullptr;  // Null for zeros.
  uint64_t size = 0;
  uint64_t address = 0;
  char* output = nullptr;  // Where its bytes were written.
  std::span<Fixup> fixups;
  const Chunk* first_gathered = nullptr;  // Of the sections with its output name.
  uint32_t alignment = 1;
  Segment segment = Segment::kOutside;
  // It lies at the same offset in a page as in its mapped file, so it need not be copied.
  bool may_stay_in_file = false;
  bool is_discarded = false;  // Another copy of its COMDAT group is used.
};

inline uint64_t Target::address() const { return base->address + offset; }
inline bool Target::is_outside() const { return base->segment == Segment::kOutside; }

inline constexpr Chunk kAddressZero;
inline Target Absolute(uint64_t address) { return {&kAddressZero, address}; }

// One for each global name in the link, and one for each local symbol that is referred to.
struct Symbol {
  enum class Origin : uint8_t {
    kUnknown,  // Not in the module, and not yet looked for elsewhere.
    kObject,
    kCommon,
    kEarlierLink,
    kLinker,
    kImport,
    kNowhere,
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  void DefineAs(const InputFile& owner, const format::Symbol& entry);

  Name name;
  const InputFile* file = nullptr;
  const Chunk* chunk = nullptr;         // Null if `value` is absolute.
  const Definition* foreign = nullptr;  // An earlier link's or another module's.
  const Symbol* fallback = nullptr;     // Of a weak alias, if another file must define that.
  uint64_t value = 0;                   // For a common symbol, its alignment.
  uint64_t size = 0;
  Target target;  // Where references to it lead. An indirect function's is its stub.

  uint32_t got_entry = kNone;
  uint32_t stub = kNone;
  uint32_t definition = kNone;  // Its index in Definitions::list.

  Origin origin = Origin::kUnknown;
  format::Symbol::Type type = format::Symbol::Type::kNone;
  format::Symbol::Visibility visibility = format::Symbol::Visibility::kDefault;
  bool is_weak = false;
  bool is_required = false;    // Some object's reference to it is not weak.
  bool is_checked = false;     // A reference to it cannot fail, and need not be noted.
  bool is_deferred = false;    // An import whose address comes after the image is placed.
  bool is_referenced = false;  // Some relocation uses it. Reliable only if no object defines it.
  bool is_thread_local = false;
  bool is_far = false;
  bool prefers_fallback = false;  // To an archive's or the host's definition.

  bool is_hidden() const { return visibility == format::Symbol::Visibility::kHidden; }
  bool is_indirect() const {
    return type == format::Symbol::Type::kIndirectFunction && chunk && !is_thread_local;
  }
};

// An object with this link's view of its sections and symbols, at the same indices.
struct InputFile {
  bool IsLinked(uint32_t section) const {
    return object->sections[section].role != format::Section::Role::kIgnored &&
           !chunks[section].is_discarded;
  }

  const format::Object* object = nullptr;
  std::span<Chunk> chunks;
  std::span<Symbol*> symbols;  // A local one is null until it is referred to.
  uint32_t index = 0;          // In link order.
  // The objects before it, the archive's number, and the member's: its key for that order.
  std::tuple<size_t, size_t, size_t> position;
};

inline void Symbol::DefineAs(const InputFile& owner, const format::Symbol& entry) {
  using format::Section;
  const bool is_common = entry.kind == format::Symbol::Kind::kCommon;
  origin = is_common ? Origin::kCommon : Origin::kObject;
  file = &owner;
  chunk = entry.kind == format::Symbol::Kind::kInSection ? &owner.chunks[entry.section] : nullptr;
  value = entry.value;
  size = entry.size;
  type = entry.type;
  is_weak = entry.binding == format::Symbol::Binding::kWeak;
  is_far = entry.is_far;
  is_thread_local = chunk ? chunk->input->role == Section::Role::kThreadLocal
                          : is_common && type == format::Symbol::Type::kThreadLocal;
}

// A place in an object.
struct Site {
  const Chunk* chunk = nullptr;
  uint64_t offset = 0;
};

}  // namespace orclink::link
