// The passes of a link after symbol resolution, in the order in which Link calls them. A pass
// changes each parameter that is not const.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "link/chunk.h"
#include "link/symbol_table.h"
#include "link/tables.h"

namespace orclink::link {

// ---- imports.cc ----

struct BoundImport {
  Symbol* symbol = nullptr;
  Import import;
  // For a deferred import, a placeholder that later gets the import's address.
  Chunk* deferred = nullptr;
};

// Looks outside the module for each name that it lacks, and for overrides of its own definitions.
std::vector<BoundImport> FindImports(SymbolTable& symbols, const format::Format& format,
                                     Environment& environment, Workers& workers);

// Makes the symbol an import, even if the module defines it.
void Bind(Symbol& symbol, const Import& import, std::vector<BoundImport>& imports);

// ---- singletons.cc ----

// Binds each variable that needs a single instance to the copy in a library or another module.
void ShareSingletons(SymbolTable& symbols, const format::Format& format, Environment& environment,
                     std::vector<BoundImport>& imports, Workers& workers);
std::vector<SharedVariable> ListSharedVariables(const std::vector<BoundImport>& imports);

// ---- sections.cc ----

struct Sections {
  std::vector<Chunk*> chunks;  // Every chunk that takes memory, in order within each segment.
  std::vector<Chunk*> inputs;  // The chunks that are input sections, in link order.
  uint64_t code_bytes = 0;     // Of those.
  std::vector<Chunk*> thread_locals;
  std::vector<const Chunk*> function_arrays;  // By priority.
  NameTable<std::vector<Chunk*>> gathered;    // By output name.
  const Chunk* init_function = nullptr;       // Made of the kInitCode sections, if there are any.
  const Chunk* fini_function = nullptr;
  Chunk* header = nullptr;      // Only if an object asks for it.
  Chunk* image_base = nullptr;  // Likewise. It takes no memory.
};

// Chooses each section's segment, gives common symbols their memory, and lays out the thread-local
// block.
Sections CollectSections(SymbolTable& symbols, const cpu::Cpu& cpu, Tables& tables,
                         Workers& workers);

// ---- imports.cc ----

// Sets the target of every global symbol, making stubs and thunks for those that need one.
void AssignTargets(SymbolTable& symbols, std::vector<BoundImport>& imports,
                   const format::Format& format, const Environment& environment, Sections& sections,
                   Tables& tables, Workers& workers);

// ---- relocations.cc ----

struct UnwindRecord {
  Target function;
  Site record;
};

struct ScanResult {
  std::vector<std::pair<const Symbol*, Site>> undefined_uses;
  std::vector<UnwindRecord> unwind_records;
  // Where the image must lie for its short references to absolute addresses.
  AddressRange reach = AddressRange::Everything();
  // AArch64's tiny code model reaches 1 MiB, so the data must directly follow the code.
  bool needs_data_beside_code = false;
};

// Turns each section's relocations into fixups, filling the tables as it goes.
ScanResult ScanRelocations(Sections& sections, const cpu::Cpu& cpu, const Environment& environment,
                           Tables& tables, Workers& workers);

// ---- layout.cc ----

struct Layout {
  struct Extent {
    AddressRange range;  // Offsets until AssignAddresses, then addresses.
    uint64_t alignment = 1;
    bool is_with_code = false;
  };

  Extent& operator[](Segment segment) { return segments[static_cast<size_t>(segment)]; }
  const Extent& operator[](Segment segment) const { return segments[static_cast<size_t>(segment)]; }

  std::array<Extent, static_cast<size_t>(Segment::kOutside) + 1> segments;
  MemoryNeeds needs;
  AddressRange code;
  AddressRange data;
  uint64_t image_base = 0;
};

// Gives each chunk its offset in its segment. Where calls would not reach, it adds thunks.
Layout LayOut(Sections& sections, const ScanResult& scan, const cpu::Cpu& cpu, uint64_t page_size,
              BumpAllocator& allocator);

void AssignAddresses(Layout& layout, Sections& sections, AddressRange code, AddressRange data);

// ---- fixups.cc ----

// Patches a chunk that has been copied to its output. It may be repeated.
void ApplyFixups(const Chunk& chunk, const Layout& layout, const Tables& tables,
                 const cpu::Cpu& cpu);

// ---- results.cc ----

// Leaves out the initializers, which are known only after the fixups.
Result DescribeImage(const Layout& layout, const ScanResult& scan, const Tables& tables,
                     uint64_t page_size);

Initializers ListInitializers(const Sections& sections, const Tables& tables);

// ---- definitions.cc ----

void ListDefinitions(SymbolTable& symbols, std::string_view label, Definitions& definitions,
                     Workers& workers);

}  // namespace orclink::link
