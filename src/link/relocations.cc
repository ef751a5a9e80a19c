// Decides what each relocation leads to: its symbol, a GOT entry, a stub or a veneer. No address is
// known yet, so the result is a fixup that names a chunk and an offset in the chunk.
//
// Most relocations lead straight to a place in the image, and threads read those section by
// section. The others may add to a table, so one thread then takes them in link order.
#include <algorithm>
#include <new>
#include <utility>

#include "link/diagnostics.h"
#include "link/passes.h"
#include "support/error.h"

namespace orclink::link {
namespace {

using format::Referent;
using format::Relocation;
using format::RelocationType;

// Systems place mappings below 2^48 unless asked not to, so an operand this wide always fits.
constexpr uint8_t kAddressBits = 48;
// AArch64's B: 4 bytes, which reach 128 MiB either way.
constexpr cpu::Operand kVeneerBranch = {cpu::Origin::kPlace, cpu::Field::kNewBranch, 4, 28};

[[noreturn]] void RefuseDeferred(Site site, const Symbol& symbol, const char* mend) {
  Fail(SiteNamer().UserAndPlace(site), " needs the address of ", Demangled(symbol.name.text()),
       " before its library can be opened, since that library needs this module: ", mend);
}

// Most local symbols are only a place in the image, and never need a Symbol. Returns a null base
// for a local symbol that does need one.
[[gnu::always_inline]] inline Target PlainLocalTarget(const InputFile& file, uint32_t index) {
  const format::Symbol& entry = file.object->symbols[index];
  if (entry.kind != format::Symbol::Kind::kInSection ||
      entry.type == format::Symbol::Type::kIndirectFunction)
    return {};
  const Chunk* chunk = file.chunks[entry.section];
  return chunk && chunk->segment < Segment::kThreadLocal ? chunk->start() + entry.value : Target();
}

// For a plain local symbol, or one that is already checked and has its stub or GOT entry. A null
// base means that the relocation needs more.
[[gnu::always_inline]] inline Target KnownTarget(const InputFile& file,
                                                 const Relocation& relocation,
                                                 const Tables& tables) {
  const RelocationType& type = *relocation.type;
  const Symbol* symbol = file.symbols[relocation.symbol];
  if ((symbol && !symbol->is_checked) || type.may_use_veneer ||
      (type.addend_is_in_entry && relocation.addend != 0))
    return {};
  const Target target = symbol ? symbol->target : PlainLocalTarget(file, relocation.symbol);
  if (!target.base) return {};
  const bool is_inside = (symbol && symbol->chunk) || !target.is_outside();
  if (type.referent == Referent::kSymbol) {
    const bool reaches = type.operand.bits >= kAddressBits ||
                         (is_inside && type.operand.origin != cpu::Origin::kZero);
    return reaches ? target : Target();
  }
  if (type.referent == Referent::kCall && is_inside) return target;
  if (!symbol) return {};
  if (type.referent == Referent::kCall && symbol->stub != Symbol::kNone)
    return {&tables.stubs.chunk, symbol->stub};
  if (type.referent == Referent::kGot) return tables.got.chunk.start();
  if (type.referent == Referent::kGotEntry && symbol->got_entry != Symbol::kNone)
    return {&tables.got.chunk, symbol->got_entry};
  return {};
}

bool IsInUnlinkedSection(const InputFile& file, const format::Symbol& entry) {
  return entry.kind == format::Symbol::Kind::kInSection && !file.IsLinked(entry.section);
}

// Returns all of the chunk's content. Only the instruction at `offset` is sure to have been read.
std::string_view ReadCodeAround(const Chunk& chunk, uint64_t offset) {
  constexpr uint64_t kLongestInstruction = 16;
  const std::string_view content(chunk.content, chunk.size);
  const uint64_t start = offset - std::min(offset, kLongestInstruction);
  const BufferPiece piece = InPlace(content.substr(start, 2 * kLongestInstruction));
  chunk.file->object->ReadPieces({&piece, 1});
  return content;
}

// A relocation that is left for the Scanner, with the place that is kept for its fixup.
struct PendingRelocation {
  Chunk* chunk;
  Fixup* fixup;
  Relocation relocation;
};

class Scanner {
 public:
  Scanner(const cpu::Cpu& cpu, const Environment& environment, Tables& tables,
          BumpAllocator& allocator)
      : cpu_(cpu), environment_(environment), tables_(tables), allocator_(allocator) {}

  // If the symbol is undefined, the fixup is left with no target.
  void Resolve(const Chunk& chunk, const Relocation& relocation, Fixup& fixup) {
    if (Symbol* symbol = CheckedSymbol(chunk, relocation))
      fixup = MakeFixup(chunk, relocation, *symbol);
  }

  void ResolveAll(std::span<const PendingRelocation> pending) {
    for (size_t index = 0; index < pending.size(); ++index) {
      const auto& [chunk, fixup, relocation] = pending[index];
      PrefetchAfter(pending, index);
      const Target known =
          chunk->is_function_array() ? Target() : KnownTarget(*chunk->file, relocation, tables_);
      if (known.base) {
        *fixup = {relocation.type->operand, relocation.offset, known + relocation.addend};
      } else {
        Resolve(*chunk, relocation, *fixup);
      }
    }
  }

  ScanResult result;

 private:
  // Prefetches what later relocations need, which in a large link is not in this core's cache.
  static void PrefetchAfter(std::span<const PendingRelocation> pending, size_t index) {
    constexpr size_t kLead = 8;
    if (index + 2 * kLead >= pending.size()) return;
    Prefetch(pending[index + 2 * kLead].chunk);
    const auto& [chunk, fixup, relocation] = pending[index + kLead];
    Prefetch(fixup);
    Prefetch(chunk->input);
    Prefetch(&chunk->file->symbols[relocation.symbol]);
  }

  // Null for a local symbol whose section is not linked.
  Symbol* SymbolAt(const InputFile& file, uint32_t index) {
    return file.symbols[index] ? file.symbols[index] : AddLocalSymbol(file, index);
  }

  [[gnu::noinline]] Symbol* AddLocalSymbol(const InputFile& file, uint32_t index) {
    const format::Symbol& entry = file.object->symbols[index];
    if (IsInUnlinkedSection(file, entry)) return nullptr;
    Symbol& symbol = allocator_.New<Symbol>();
    symbol.DefineAs(file, entry);
    symbol.target = symbol.chunk ? symbol.chunk->start() + symbol.value : Absolute(symbol.value);
    if (symbol.is_indirect())
      symbol.target = tables_.AddIndirectFunction(symbol.target, environment_.lazy_resolver);
    symbol.is_checked = !symbol.is_thread_local;
    return file.symbols[index] = &symbol;
  }

  // Null if the symbol is undefined.
  [[gnu::noinline]] Symbol* CheckedSymbol(const Chunk& chunk, const Relocation& relocation) {
    const Site site{&chunk, relocation.offset};
    const auto refuse = [&](const char* problem) {
      Fail(SiteNamer().UserAndPlace(site), " refers to ",
           Demangled(chunk.file->object->symbols[relocation.symbol].name), problem);
    };
    Symbol* symbol = SymbolAt(*chunk.file, relocation.symbol);
    if (!symbol) refuse(", which is in a section that is discarded or not loaded");
    symbol->is_referenced = true;
    const Referent referent = relocation.type->referent;
    // The TLS referents come last.
    const bool wants_thread_local = referent >= Referent::kTlsBlockOffset;
    if (symbol->origin == Symbol::Origin::kNowhere) {
      if (!symbol->is_required) return symbol;
      result.undefined_uses.emplace_back(symbol, site);
      return nullptr;
    }
    if (wants_thread_local != symbol->is_thread_local && referent != Referent::kSize) {
      refuse(wants_thread_local
                 ? " as a thread-local (TLS), but its definition is not one"
                 : " as an ordinary symbol, but its definition is thread-local (TLS)");
    }
    // ListInitializers can check only the functions that are in the image.
    if (chunk.is_function_array() && symbol->target.is_outside() &&
        (symbol->origin == Symbol::Origin::kObject || relocation.addend != 0)) {
      Fail("the entry at ", DescribePlace(site), " is damaged: it does not point at a function");
    }
    if (symbol->is_deferred && chunk.segment == Segment::kThreadLocal)
      RefuseDeferred(site, *symbol, "assign the thread-local at run time");
    symbol->is_checked = !symbol->is_thread_local && !symbol->is_deferred;
    return symbol;
  }

  [[gnu::noinline]] Fixup MakeFixup(const Chunk& chunk, const Relocation& relocation,
                                    Symbol& symbol) {
    const RelocationType& type = *relocation.type;
    if (type.may_use_veneer) {
      const Target veneer = MakeVeneerIfFar(chunk, relocation, symbol);
      if (veneer.base) return {kVeneerBranch, relocation.offset, veneer};
    }
    const Target target =
        type.addend_is_in_entry && relocation.addend != 0
            ? TargetOf(chunk, relocation, tables_.WithAddend(symbol, relocation.addend))
            : TargetOf(chunk, relocation, symbol) + relocation.addend;
    return {type.referent == Referent::kSubtrahend ? cpu::kNoOperand : type.operand,
            relocation.offset, target};
  }

  Target TargetOf(const Chunk& chunk, const Relocation& relocation, Symbol& symbol) {
    const cpu::Operand& operand = relocation.type->operand;
    const bool is_outside = symbol.target.is_outside();
    switch (relocation.type->referent) {
      case Referent::kSymbol:
        if (operand.bits >= kAddressBits) return symbol.target;
        // Older assemblers give a call the same relocation as a memory operand.
        if (is_outside && chunk.segment == Segment::kCode && operand.IsPcRelative() &&
            operand.width == 4 &&
            cpu_.is_branch(ReadCodeAround(chunk, relocation.offset), relocation.offset)) {
          return tables_.StubFor(symbol);
        }
        if (symbol.is_deferred)
          RefuseDeferred({&chunk, relocation.offset}, symbol, "compile with -fPIC");
        NarrowReach(operand, symbol);
        return symbol.target;
      case Referent::kSubtrahend:
        return symbol.target;
      case Referent::kCall:
        return is_outside ? tables_.StubFor(symbol) : symbol.target;
      case Referent::kSize:
        return Absolute(symbol.size);
      case Referent::kGotEntry:
        return tables_.GotEntryFor(symbol);
      case Referent::kGot:
        return tables_.got.chunk.start();
      default:
        return tables_.ThreadLocalTarget(relocation.type->referent, symbol);
    }
  }

  // A 32-bit reference with no GOT entry or stub restricts where the image may be placed.
  void NarrowReach(const cpu::Operand& operand, const Symbol& symbol) {
    if (operand.origin == cpu::Origin::kZero && !symbol.target.is_outside()) {
      result.reach = result.reach.Intersect(WithinReachOf(0));
    } else if (operand.IsPcRelative() && symbol.target.base == &kAddressZero &&
               symbol.origin != Symbol::Origin::kNowhere) {
      result.reach = result.reach.Intersect(WithinReachOf(symbol.target.address()));
    }
  }

  // Code that is not position-independent expects the host's symbols to be near, and the tiny code
  // model expects its data within 1 MiB, which the layout must then provide. Returns a null base if
  // the instruction can stay.
  Target MakeVeneerIfFar(const Chunk& chunk, const Relocation& relocation, const Symbol& symbol) {
    const bool is_tiny = relocation.type->operand.bits < 32;
    if (symbol.target.base != &kAddressZero) {
      result.needs_data_beside_code |=
          is_tiny && (symbol.target.base->segment > Segment::kConstants ||
                      symbol.origin == Symbol::Origin::kLinker);
      return {};
    }
    // A growing library's images are placed within reach of each other.
    if (chunk.segment != Segment::kCode ||
        (symbol.origin == Symbol::Origin::kEarlierLink && !is_tiny))
      return {};
    const std::string_view content = ReadCodeAround(chunk, relocation.offset);
    const std::string code = cpu_.make_veneer(ReadAs<uint32_t>(&content[relocation.offset]),
                                              symbol.target.address() + relocation.addend);
    if (code.empty()) return {};
    const Target veneer = tables_.stubs.Append(code);
    tables_.stubs.fixups.push_back({kVeneerBranch,
                                    static_cast<uint32_t>(veneer.offset + code.size() - 4),
                                    chunk.start() + relocation.offset + 4});
    return veneer;
  }

  const cpu::Cpu& cpu_;
  const Environment& environment_;
  Tables& tables_;
  BumpAllocator& allocator_;
};

// Reads a batch of sections. With no scanner, it writes to nothing but those sections' chunks.
class RelocationReader {
 public:
  explicit RelocationReader(Scanner* scanner) : scanner_(scanner) {}

  void Read(Chunk& chunk, const Tables& tables, BumpAllocator& allocator) {
    const InputFile& file = *chunk.file;
    try {
      file.object->ReadRelocations(file.SectionOf(chunk), relocations_);
      if (chunk.input->role == format::Section::Role::kUnwind) ListUnwindRecords(chunk);
    } catch (const Error& error) {
      throw error.After(Printable(file.object->name), ": ");
    }
    if (!relocations_.empty()) MakeFixups(chunk, tables, allocator);
  }

  std::vector<PendingRelocation> pending;
  std::vector<UnwindRecord> unwind_records;

 private:
  void MakeFixups(Chunk& chunk, const Tables& tables, BumpAllocator& allocator) {
    const std::span<const Relocation> relocations = relocations_;
    const InputFile& file = *chunk.file;
    Fixup* const first = allocator.Reserve<Fixup>(relocations.size());
    Fixup* next = first;
    const bool is_function_array = chunk.is_function_array();
    for (const Relocation& relocation : relocations) {
      if (relocation.type->referent == Referent::kNothing) continue;
      const Target known = is_function_array ? Target() : KnownTarget(file, relocation, tables);
      if (known.base) [[likely]] {
        new (next++) Fixup{relocation.type->operand, relocation.offset, known + relocation.addend};
      } else if (!chunk.input->may_refer_to_discarded || file.symbols[relocation.symbol] ||
                 !IsInUnlinkedSection(file, file.object->symbols[relocation.symbol])) {
        Fixup* fixup = new (next++) Fixup;
        scanner_ ? scanner_->Resolve(chunk, relocation, *fixup)
                 : pending.push_back({&chunk, fixup, relocation});
      }
    }
    chunk.fixups = {first, next};
  }

  void ListUnwindRecords(const Chunk& chunk) {
    const InputFile& file = *chunk.file;
    if (unwind_records.empty()) unwind_records.reserve(relocations_.size());
    file.object->ListUnwindRecords(
        file.SectionOf(chunk), relocations_, [&](uint64_t offset, const Relocation& function) {
          const format::Symbol& entry = file.object->symbols[function.symbol];
          const Symbol* global = file.symbols[function.symbol];
          Target start;
          if (global && global->file == &file && global->chunk) {
            start = global->chunk->start() + global->value;
          } else if (!global && entry.kind == format::Symbol::Kind::kInSection &&
                     file.IsLinked(entry.section)) {
            start = file.chunks[entry.section]->start() + entry.value;
          }
          // A discarded function's record stays, but nothing leads to it.
          if (start.base) unwind_records.push_back({start + function.addend, {&chunk, offset}});
        });
  }

  Scanner* const scanner_;
  std::vector<Relocation> relocations_;  // Those of the section being read.
};

// A report goes on with a link that has undefined symbols.
void RemoveFixupsWithNoTarget(Chunk& chunk) {
  const auto removed = std::ranges::remove(chunk.fixups, nullptr,
                                           [](const Fixup& each) { return each.target.base; });
  chunk.fixups = chunk.fixups.first(chunk.fixups.size() - removed.size());
}

}  // namespace

ScanResult ScanRelocations(Sections& sections, const cpu::Cpu& cpu, const Environment& environment,
                           Tables& tables, Workers& workers) {
  const Loop loop{sections.inputs.size(),
                  sections.code_bytes + sections.inputs.size() * Loop::kBytesPerItem};
  Scanner scanner(cpu, environment, tables, workers.allocator());
  std::vector<UnwindRecord>& records = scanner.result.unwind_records;
  std::vector<std::pair<std::vector<PendingRelocation>, std::vector<UnwindRecord>>> results(
      loop.batches() > 1 ? loop.batches() : 0);
  workers.Run(loop, [&](Batch batch) {
    // With one batch nothing need wait, and later relocations find their stubs made.
    RelocationReader reader(results.empty() ? &scanner : nullptr);
    const InputFile* file = nullptr;
    for (Chunk* chunk : batch.Of(sections.inputs)) {
      if (!results.empty() && std::exchange(file, chunk->file) != chunk->file)
        file->PrefetchSymbols();
      reader.Read(*chunk, tables, batch.allocator);
    }
    if (results.empty()) {
      records = std::move(reader.unwind_records);
    } else {
      results[batch.number] = {std::move(reader.pending), std::move(reader.unwind_records)};
    }
  });
  for (auto& [pending, unwind_records] : results) {
    scanner.ResolveAll(pending);
    records.insert(records.end(), unwind_records.begin(), unwind_records.end());
  }
  if (!scanner.result.undefined_uses.empty()) {
    for (Chunk* chunk : sections.inputs) RemoveFixupsWithNoTarget(*chunk);
  }
  for (Table* table : {&tables.stubs, &tables.got, &tables.indirect_slots}) table->Finish();
  return std::move(scanner.result);
}

}  // namespace orclink::link
