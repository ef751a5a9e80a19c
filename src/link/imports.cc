// Binding the names that no object defines. The linker itself defines a few, which mark places in
// the image. The environment is asked for the rest.
#include <algorithm>

#include "link/passes.h"

namespace orclink::link {
namespace {

using format::LinkerSymbol;

// Returns true if something that is required is still missing.
bool FindUnknown(SymbolTable& symbols, const format::Format& format, Environment& environment,
                 std::vector<BoundImport>& imports, Workers& workers) {
  bool any_is_missing = false;
  const auto is_unknown = [](const Symbol& each) {
    return each.origin == Symbol::Origin::kUnknown;
  };
  workers.ForEachIf(symbols.globals, is_unknown, [&](Symbol& symbol) {
    if (format.FindLinkerSymbol(symbol.name.text()) && !environment.IsSupplied(symbol.name)) {
      symbol.origin = Symbol::Origin::kLinker;
      return;
    }
    symbol.origin = Symbol::Origin::kNowhere;
    if (symbol.prefers_fallback && !environment.IsSupplied(symbol.name)) return;
    const Import import = environment.Find(symbol.name, symbol.is_hidden(), symbol.is_thread_local);
    if (import.source != Import::Source::kNowhere) Bind(symbol, import, imports);
    any_is_missing |= symbol.origin == Symbol::Origin::kNowhere && symbol.is_required;
  });
  return any_is_missing;
}

// Gives each weak alias that is still undefined the definition of its fallback.
void BindToFallbacks(SymbolTable& symbols, Environment& environment,
                     std::vector<BoundImport>& imports, Workers& workers) {
  constexpr int kLongestChain = 64;  // Aliases may form a cycle.
  const auto is_open = [](const Symbol& symbol) {
    return symbol.fallback && symbol.origin == Symbol::Origin::kNowhere;
  };
  std::vector<std::pair<Symbol*, const Symbol*>> aliases;
  workers.ForEachIf(symbols.globals, is_open, [&](Symbol& symbol) {
    const Symbol* target = symbol.fallback;
    for (int step = 0; step < kLongestChain && is_open(*target); ++step) target = target->fallback;
    aliases.emplace_back(&symbol, target);
  });
  for (const auto& [symbol, target] : aliases) {
    symbol->is_required |= target->is_required;
    if (target->origin == Symbol::Origin::kImport) {
      Bind(*symbol, environment.Find(target->name, false, target->is_thread_local), imports);
    } else if (target->origin == Symbol::Origin::kObject ||
               target->origin == Symbol::Origin::kEarlierLink) {
      const Name name = symbol->name;
      *symbol = *target;
      symbol->name = name;
    }
  }
}

bool IsDefinedHere(const Symbol& symbol) {
  return symbol.origin == Symbol::Origin::kObject || symbol.origin == Symbol::Origin::kCommon;
}

// The target's base is null if the symbol marks a section that does not exist.
Target TargetOfLinkerSymbol(const LinkerSymbol& symbol, const format::Format& format,
                            Sections& sections, Tables& tables, BumpAllocator& allocator) {
  const auto add_chunk = [&](auto where, Segment segment, uint64_t size) {
    Chunk& chunk = allocator.New<Chunk>() = {.size = size, .alignment = 8, .segment = segment};
    sections.chunks.insert(where, &chunk);
    return &chunk;
  };
  const auto* gathered = sections.gathered.Find(symbol.section);
  switch (symbol.kind) {
    case LinkerSymbol::Kind::kHeader:
      if (!sections.header)
        sections.header = add_chunk(sections.chunks.begin(), Segment::kCode, format.HeaderSize());
      return sections.header->start() + symbol.offset;
    case LinkerSymbol::Kind::kImageBase:
      sections.image_base = &allocator.New<Chunk>();
      return sections.image_base->start();
    case LinkerSymbol::Kind::kGot:
      return tables.got.chunk.start();
    case LinkerSymbol::Kind::kCodeEnd:
      return add_chunk(sections.chunks.end(), Segment::kCode, 0)->start();
    case LinkerSymbol::Kind::kDataEnd:
      return add_chunk(sections.chunks.end(), Segment::kData, 0)->start();
    case LinkerSymbol::Kind::kZerosEnd:
      return add_chunk(sections.chunks.end(), Segment::kZeros, 0)->start();
    case LinkerSymbol::Kind::kSectionStart:
      return gathered ? gathered->front()->start() : Target{};
    case LinkerSymbol::Kind::kSectionEnd:
      return gathered ? gathered->back()->end() : Target{};
    default:
      return Absolute(0);
  }
}

}  // namespace

void Bind(Symbol& symbol, const Import& import, std::vector<BoundImport>& imports) {
  symbol.origin = Symbol::Origin::kImport;
  symbol.chunk = nullptr;
  symbol.foreign = import.definition;
  symbol.value = import.address;
  symbol.size = import.definition ? import.definition->size : 0;
  symbol.is_thread_local = import.is_thread_local;
  imports.push_back({&symbol, import});
}

std::vector<BoundImport> FindImports(SymbolTable& symbols, const format::Format& format,
                                     Environment& environment, Workers& workers) {
  environment.OpenLibraries([&](std::string_view name, bool library_has_its_own) {
    const Symbol* symbol = symbols.Find(name);
    return symbol && IsDefinedHere(*symbol) && !symbol->is_hidden() &&
           !(library_has_its_own && symbol->is_weak);
  });
  std::vector<BoundImport> imports;
  imports.reserve(std::min<size_t>(symbols.globals.size(), 16));
  if (FindUnknown(symbols, format, environment, imports, workers)) {
    const auto helpers = environment.HelperArchive();
    if (helpers && symbols.ResolveMissingFrom(helpers))
      FindUnknown(symbols, format, environment, imports, workers);
  }
  BindToFallbacks(symbols, environment, imports, workers);
  const auto may_be_overridden = [&](const Symbol& symbol) {
    return IsDefinedHere(symbol) && symbol.visibility == format::Symbol::Visibility::kDefault &&
           environment.MayOverride(symbol.name);
  };
  workers.ForEachIf(symbols.globals, may_be_overridden, [&](Symbol& symbol) {
    const Import import = environment.FindOverride(symbol.name);
    if (import.source != Import::Source::kNowhere &&
        import.is_thread_local == symbol.is_thread_local)
      Bind(symbol, import, imports);
  });
  return imports;
}

void AssignTargets(SymbolTable& symbols, std::vector<BoundImport>& imports,
                   const format::Format& format, const Environment& environment, Sections& sections,
                   Tables& tables, Workers& workers) {
  BumpAllocator& allocator = workers.allocator();
  workers.Run(Loop::OverItems(symbols.globals.size()), [&](Batch batch) {
    for (Symbol* symbol : batch.Of(symbols.globals)) {
      symbol->target =
          symbol->chunk ? symbol->chunk->start() + symbol->value : Absolute(symbol->value);
      symbol->is_checked = symbol->origin == Symbol::Origin::kObject && !symbol->is_thread_local;
    }
  });
  const auto leads_elsewhere = [](const Symbol& symbol) {
    return symbol.is_indirect() || symbol.origin == Symbol::Origin::kLinker;
  };
  workers.ForEachIf(symbols.globals, leads_elsewhere, [&](Symbol& symbol) {
    if (symbol.is_indirect()) {
      symbol.target = tables.AddIndirectFunction(symbol.target, environment.lazy_resolver);
      return;
    }
    const LinkerSymbol marker = format.FindLinkerSymbol(symbol.name.text()).value();
    const Target target = TargetOfLinkerSymbol(marker, format, sections, tables, allocator);
    symbol.is_thread_local = marker.kind == LinkerSymbol::Kind::kTlsBlock;
    symbol.origin = target.base ? Symbol::Origin::kLinker : Symbol::Origin::kNowhere;
    symbol.target = target.base ? target : Absolute(0);
  });
  for (auto& [symbol, import, deferred] : imports) {
    if (import.is_deferred) {
      deferred = &allocator.New<Chunk>();
      symbol->is_deferred = true;
      symbol->target = deferred->start();
    } else if (import.module_argument != 0) {
      symbol->target = tables.stubs.Append(format.cpu().make_argument_thunk(
          import.module_argument, environment.module, import.address));
    } else if (import.constant_size != 0) {
      symbol->target = tables.got.Append({AsPointer(import.address), import.constant_size});
    } else if (import.is_function && format.ImportsFunctionsAsStubs()) {
      symbol->target = tables.StubFor(*symbol);  // Its GOT entry keeps the real address.
    }
  }
}

}  // namespace orclink::link
