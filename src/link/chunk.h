// The chunks, symbols and fixups that the passes of a link work on.
#pragma once

#include <cstdint>
#include <span>
#include <tuple>

#include "cpu/cpu.h"
#include "format/object.h"
#include "link/interface.h"

namespace orclink::link {

// kCode to kFarData are in address order. kCode and kConstants share pages.
enum class Segment : uint8_t {
  kCode,
  kConstants,
  kBulkConstants,
  kData,
  kZeros,
  kFarConstants,
  kFarData,
  kThreadLocal,  // Addresses in this segment are offsets in the thread-local block.
  kOutside,      // Not part of the image.
};

struct Chunk;
struct InputFile;

// An address as a chunk and an offset, since chunks have no addresses until layout.
struct Target {
  const Chunk* base = nullptr;
  uint64_t offset = 0;

  uint64_t address() const;
  bool is_outside() const;
  Target operator+(uint64_t more) const { return {base, offset + more}; }
};

// A relocation after its symbol is resolved: which operand gets which address.
struct Fixup {
  // With a width of 0 nothing is written, and the next fixup may be measured from the target.
  cpu::Operand operand;
  uint32_t offset = 0;
  Target target;
};

// A run of bytes that is placed as a whole: an input section, or something that the linker made.
struct Chunk {
  Target start() const { return {this, 0}; }
  Target end() const { return {this, size}; }
  bool is_function_array() const {
    using enum format::Section::Role;
    return input && (input->role == kConstructors || input->role == kDestructors ||
                     input->role == kCallbacks);
  }

  const InputFile* file = nullptr;  // `file` and `input` are null if the linker made the chunk.
  const format::Section* input = nullptr;
  const char* content = nullptr;  // Null for zeros.
  uint64_t size = 0;
  uint64_t address = 0;
  char* output = nullptr;  // Where the chunk's bytes were written.
  std::span<Fixup> fixups;
  // If the section is gathered, the first section with the same output name.
  const Chunk* first_gathered = nullptr;
  uint32_t alignment = 1;
  Segment segment = Segment::kOutside;
  // The chunk has the same page offset as in its mapped file, so it can be mapped, not copied.
  bool may_stay_in_file = false;
};

inline uint64_t Target::address() const { return base->address + offset; }
inline bool Target::is_outside() const { return base->segment == Segment::kOutside; }

inline constexpr Chunk kAddressZero;
inline Target Absolute(uint64_t address) { return {&kAddressZero, address}; }

// There is a Symbol for each global name in the link. Local symbols get a Symbol on demand.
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
  const Chunk* chunk = nullptr;  // Null if `value` is absolute.
  // Set if an earlier link or another module defines the symbol.
  const Definition* foreign = nullptr;
  // A weak alias's fallback, if another file must define the fallback.
  const Symbol* fallback = nullptr;
  uint64_t value = 0;  // An offset in `chunk`, an absolute value, or a common symbol's alignment.
  uint64_t size = 0;
  // Where references to the symbol lead. For an indirect function, this is its stub.
  Target target;

  uint32_t got_entry = kNone;
  uint32_t stub = kNone;
  uint32_t definition = kNone;  // The index in Definitions::list.
  uint32_t group = kNone;  // If the name is a COMDAT signature, an index in SymbolTable::groups.

  Origin origin = Origin::kUnknown;
  format::Symbol::Type type = format::Symbol::Type::kNone;
  format::Symbol::Visibility visibility = format::Symbol::Visibility::kDefault;
  // False if the name is only a signature, or only in members that were read ahead and not pulled.
  bool is_listed = false;
  bool is_weak = false;
  bool is_required = false;  // Some object has a strong reference to the symbol.
  bool is_checked = false;   // Further relocations against the symbol need no checks.
  bool is_deferred = false;  // An import whose address comes after the image is placed.
  // Some relocation uses the symbol. Reliable only if no object defines it.
  bool is_referenced = false;
  bool is_thread_local = false;
  bool is_far = false;
  bool prefers_fallback = false;  // `fallback` wins over a definition in an archive or the host.

  bool is_hidden() const { return visibility == format::Symbol::Visibility::kHidden; }
  bool is_indirect() const {
    return type == format::Symbol::Type::kIndirectFunction && chunk && !is_thread_local;
  }
};

// An object with this link's view of its sections and symbols, at the same indices.
struct InputFile {
  // True if another copy of the section's COMDAT group is used.
  bool IsDiscarded(uint32_t section) const {
    return is_group_discarded[object->sections[section].group];
  }
  bool IsLinked(uint32_t section) const { return chunks[section] && !IsDiscarded(section); }
  uint32_t SectionOf(const Chunk& chunk) const { return chunk.input - object->sections.data(); }
  // The symbols of a large link are scattered. This lets the cache misses of one file overlap.
  void PrefetchSymbols() const {
    for (const Symbol* symbol : symbols) {
      if (!symbol) continue;
      Prefetch(&symbol->chunk);
      Prefetch(&symbol->is_checked);
    }
  }

  const format::Object* object = nullptr;
  std::span<Chunk*> chunks;  // Null for a section that takes no memory.
  // By Section::group, where 0 means none.
  std::span<bool> is_group_discarded;
  std::span<Symbol*> signatures;  // For each group. Empty until groups may repeat.
  std::span<Symbol*> symbols;     // A local symbol's entry is null until a relocation needs it.
  uint32_t index = 0;             // The file's place in link order.
  // The sort key for link order: how many input objects come before the file, its archive's number,
  // and its rank in that archive.
  std::tuple<size_t, size_t, size_t> position;
};

inline void Symbol::DefineAs(const InputFile& owner, const format::Symbol& entry) {
  using format::Section;
  const bool is_common = entry.kind == format::Symbol::Kind::kCommon;
  origin = is_common ? Origin::kCommon : Origin::kObject;
  file = &owner;
  chunk = entry.kind == format::Symbol::Kind::kInSection ? owner.chunks[entry.section] : nullptr;
  value = entry.value;
  size = entry.size;
  type = entry.type;
  is_weak = entry.binding == format::Symbol::Binding::kWeak;
  is_far = entry.is_far;
  is_thread_local = chunk
                        ? owner.object->sections[entry.section].role == Section::Role::kThreadLocal
                        : is_common && type == format::Symbol::Type::kThreadLocal;
}

// A place in an object.
struct Site {
  const Chunk* chunk = nullptr;
  uint64_t offset = 0;
};

}  // namespace orclink::link
