// Decides which segment each input section goes to, and in what order.
#include <algorithm>
#include <utility>

#include "link/passes.h"
#include "support/error.h"
#include "support/limits.h"

namespace orclink::link {
namespace {

using Role = format::Section::Role;

// Below this size, a separate segment costs more in mappings and system calls than it saves.
constexpr uint64_t kBulkSize = kMiB;

Segment SegmentOf(const format::Section& section) {
  switch (section.role) {
    case Role::kCode:
    case Role::kInitCode:
    case Role::kFiniCode:
      return Segment::kCode;
    case Role::kThreadLocal:
      return Segment::kThreadLocal;
    case Role::kData:
      if (section.is_far) return Segment::kFarData;
      return section.content ? Segment::kData : Segment::kZeros;
    default:
      return section.is_far && section.role == Role::kConstants ? Segment::kFarConstants
                                                                : Segment::kConstants;
  }
}

Chunk& AllocateCommonSymbol(Symbol& symbol, BumpAllocator& allocator) {
  Chunk& chunk = allocator.New<Chunk>();
  chunk.size = symbol.size;
  chunk.alignment = std::max<uint64_t>(symbol.value, 1);
  chunk.segment = symbol.is_far ? Segment::kFarData : Segment::kZeros;
  if (symbol.is_thread_local) chunk.segment = Segment::kThreadLocal;
  symbol.origin = Symbol::Origin::kObject;
  symbol.chunk = &chunk;
  symbol.value = 0;
  return chunk;
}

bool IsFar(const Chunk& chunk) {
  return chunk.segment == Segment::kFarConstants || chunk.segment == Segment::kFarData;
}

// What the sections of some files, and the common symbols, come to.
struct Inventory {
  void AddSection(Chunk& chunk) {
    const Role role = chunk.input->role;
    chunk.segment = SegmentOf(*chunk.input);
    inputs.push_back(&chunk);
    (role == Role::kUnwind ? unwind_chunks : chunks).push_back(&chunk);
    has_gathered |= chunk.input->is_gathered;
    has_fragments |= role == Role::kInitCode || role == Role::kFiniCode;
    AddSize(chunk);
  }

  void AddSize(const Chunk& chunk) {
    AddToTotal(chunk.size);
    if (chunk.segment == Segment::kCode) code_bytes += chunk.size;
    if (chunk.segment == Segment::kConstants) constant_bytes += chunk.size;
    if (IsFar(chunk)) far_bytes += chunk.size;
  }

  void AddToTotal(uint64_t size) {
    total_bytes += size;
    if (total_bytes > kMaxImageSize)
      Fail("its sections add up to more than the limit of ", ByteCount(kMaxImageSize));
  }

  void Append(const Inventory& later) {
    for (const auto list : {&Inventory::inputs, &Inventory::chunks, &Inventory::unwind_chunks})
      (this->*list).insert((this->*list).end(), (later.*list).begin(), (later.*list).end());
    AddToTotal(later.total_bytes);
    code_bytes += later.code_bytes;
    constant_bytes += later.constant_bytes;
    far_bytes += later.far_bytes;
    has_gathered |= later.has_gathered;
    has_fragments |= later.has_fragments;
  }

  std::vector<Chunk*> inputs;  // `chunks` and `unwind_chunks` together, in link order.
  std::vector<Chunk*> chunks;
  std::vector<Chunk*> unwind_chunks;
  uint64_t total_bytes = 0;
  uint64_t code_bytes = 0;
  uint64_t constant_bytes = 0;
  uint64_t far_bytes = 0;
  bool has_gathered = false;
  bool has_fragments = false;
};

// Also gives each linked section its segment.
Inventory TakeInventory(const std::vector<InputFile*>& files, Workers& workers) {
  Loop loop{files.size()};
  for (const InputFile* file : files) loop.bytes += file->chunks.size() * Loop::kBytesPerItem;
  std::vector<Inventory> parts(loop.batches());
  workers.Run(loop, [&](Batch batch) {
    Inventory part;
    part.inputs.reserve(32);
    part.chunks.reserve(32);
    for (const InputFile* file : batch.Of(files)) {
      for (size_t index = 0; index < file->chunks.size(); ++index) {
        if (file->IsLinked(index)) part.AddSection(*file->chunks[index]);
      }
    }
    parts[batch.number] = std::move(part);
  });
  for (const Inventory& later : std::span(parts).subspan(1)) parts.front().Append(later);
  return std::move(parts.front());
}

// Constants share the code's pages unless they reach kBulkSize, when they get pages that are not
// executable. Far data below kBulkSize goes with the near data.
void BalanceSegments(const Inventory& all, Workers& workers) {
  workers.Run(Loop::OverItems(all.chunks.size()), [&](Batch batch) {
    for (Chunk* chunk : batch.Of(all.chunks)) {
      if (all.far_bytes < kBulkSize && IsFar(*chunk)) {
        chunk->segment = chunk->segment == Segment::kFarData ? Segment::kData : Segment::kConstants;
      } else if (all.constant_bytes >= kBulkSize && chunk->segment == Segment::kConstants &&
                 chunk->input->role != Role::kUnwind) {
        chunk->segment = Segment::kBulkConstants;
      }
    }
  });
}

// Sections of one output name form an array, which a program walks from a start to a stop symbol.
void GatherByName(Sections& sections) {
  std::erase_if(sections.chunks, [&](Chunk* chunk) {
    if (!chunk->input || !chunk->input->is_gathered) return false;
    sections.gathered.Insert(chunk->input->output_name()).first.push_back(chunk);
    return true;
  });
  for (const auto& entry : sections.gathered) {
    std::vector<Chunk*>& parts = sections.gathered.Insert(entry.first).first;
    const auto suffix = [](const Chunk* part) { return part->input->suffix(); };
    if (!std::ranges::is_sorted(parts, {}, suffix)) std::ranges::stable_sort(parts, {}, suffix);
    // One object's part may be writable, because it holds pointers, where another's is not.
    const auto any_is = [&](Role role) {
      return std::ranges::any_of(parts,
                                 [&](const Chunk* part) { return part->input->role == role; });
    };
    Segment segment = parts.front()->segment;
    if (any_is(Role::kCode)) segment = Segment::kCode;
    if (any_is(Role::kData) && segment != Segment::kFarData && parts.size() > 1)
      segment = Segment::kData;
    // Code and variables that share a name cannot share pages.
    const bool can_join = !any_is(Role::kCode) || !any_is(Role::kData);
    for (Chunk* part : parts) {
      if (can_join) part->segment = segment;
      part->first_gathered = parts.front();
      parts.front()->alignment = std::max(parts.front()->alignment, part->alignment);
      sections.chunks.push_back(part);
    }
  }
}

// Fragments of start-up code run one into the next. A C runtime's first and last objects would
// give them a prologue and an epilogue, and a linker would fill the gaps with no-ops.
const Chunk* MakeFunctionOf(Role role, std::vector<Chunk*>& chunks, const cpu::Cpu& cpu,
                            BumpAllocator& allocator) {
  std::vector<Chunk*> fragments;
  std::erase_if(chunks, [&](Chunk* chunk) {
    const bool is_fragment = chunk->input && chunk->input->role == role;
    if (is_fragment) fragments.push_back(chunk);
    return is_fragment;
  });
  if (fragments.empty()) return nullptr;
  const size_t first = chunks.size();
  uint64_t size = 0;
  const auto add_code = [&](std::string code, uint64_t next_alignment) {
    if (next_alignment > 64 * kKiB)
      Fail("a fragment of start-up code asks for too great an alignment");
    const uint64_t padded_size = AlignUp(size + code.size(), next_alignment) - size;
    while (code.size() < padded_size) code += cpu.nop;
    chunks.push_back(&(allocator.New<Chunk>() = {.content = allocator.Copy(code).data(),
                                                 .size = padded_size,
                                                 .segment = Segment::kCode}));
    size += padded_size;
  };
  for (Chunk* fragment : fragments) {
    add_code(std::string(fragment == fragments.front() ? cpu.prologue : ""), fragment->alignment);
    chunks.push_back(fragment);
    size += fragment->size;
    chunks[first]->alignment = std::max({chunks[first]->alignment, fragment->alignment, 16U});
  }
  add_code(std::string(cpu.epilogue), 1);
  return chunks[first];
}

void SortByPriority(std::vector<const Chunk*>& arrays) {
  const auto rank = [](const Chunk* array) {
    return std::pair(array->input->priority, array->input->suffix());
  };
  if (!std::ranges::is_sorted(arrays, {}, rank)) std::ranges::stable_sort(arrays, {}, rank);
}

// Initial values come first, so that the zeros need no copy.
void LayOutThreadLocals(const std::vector<Chunk*>& chunks, format::TlsPlan& plan) {
  uint64_t initialized_size = 0;
  for (const bool is_initialized : {true, false}) {
    for (Chunk* chunk : chunks) {
      if ((chunk->content != nullptr) != is_initialized) continue;
      chunk->address = AlignUp(plan.size, chunk->alignment);
      plan.has_block = true;
      plan.size = chunk->address + chunk->size;
      plan.alignment = std::max<uint64_t>(plan.alignment, chunk->alignment);
    }
    if (is_initialized) initialized_size = plan.size;
  }
  if (plan.size > kMaxThreadLocalSize) {
    Fail("its thread-locals take ", ByteCount(plan.size), ", past the limit of ",
         ByteCount(kMaxThreadLocalSize));
  }
  plan.initial_values.resize(initialized_size);
}

}  // namespace

Sections CollectSections(SymbolTable& symbols, const cpu::Cpu& cpu, Tables& tables,
                         Workers& workers) {
  BumpAllocator& allocator = workers.allocator();
  Inventory all = TakeInventory(symbols.files, workers);
  // The unwind sections lie side by side, so that a debugger can read them as one section.
  all.chunks.insert(all.chunks.end(), all.unwind_chunks.begin(), all.unwind_chunks.end());
  workers.ForEachIf(
      symbols.globals,
      [](const Symbol& symbol) { return symbol.origin == Symbol::Origin::kCommon; },
      [&](Symbol& symbol) {
        all.AddSize(*all.chunks.emplace_back(&AllocateCommonSymbol(symbol, allocator)));
      });
  BalanceSegments(all, workers);

  Sections sections{.chunks = std::move(all.chunks),
                    .inputs = std::move(all.inputs),
                    .code_bytes = all.code_bytes};
  std::vector<Chunk*>& chunks = sections.chunks;
  if (all.has_gathered) GatherByName(sections);
  if (all.has_fragments) {
    sections.init_function = MakeFunctionOf(Role::kInitCode, chunks, cpu, allocator);
    sections.fini_function = MakeFunctionOf(Role::kFiniCode, chunks, cpu, allocator);
  }
  workers.ForEachIf(
      chunks,
      [](const Chunk& chunk) {
        return chunk.segment == Segment::kThreadLocal || chunk.is_function_array();
      },
      [&](Chunk& chunk) {
        if (chunk.segment == Segment::kThreadLocal) sections.thread_locals.push_back(&chunk);
        if (chunk.is_function_array()) sections.function_arrays.push_back(&chunk);
      });
  SortByPriority(sections.function_arrays);
  LayOutThreadLocals(sections.thread_locals, tables.tls_plan);
  chunks.insert(chunks.end(),
                {&tables.stubs.chunk, &tables.got.chunk, &tables.indirect_slots.chunk});
  return sections;
}

}  // namespace orclink::link
