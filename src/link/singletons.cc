// C++ promises one instance of a static in an inline function, of an inline variable and of a
// template's static member, though each object that uses such a singleton defines it. If a library
// or another module in scope has a copy, this module's references are bound to that copy. Other
// weak definitions, such as vtables, stay the module's own, as its functions do.
#include <algorithm>
#include <unordered_set>

#include "link/passes.h"
#include "support/error.h"

namespace orclink::link {
namespace {

// A singleton with a constructor has a guard variable, which says whether the constructor has run.
constexpr std::string_view kGuardPrefix = "_ZGV";

// A variable in the global namespace has no mangled name, but its guard's name holds the variable's
// name with a length in front.
const Symbol* GuardedVariable(const SymbolTable& symbols, std::string_view guard) {
  guard.remove_prefix(kGuardPrefix.size());
  if (const Symbol* mangled = symbols.Find(Name(Concat("_Z", guard)))) return mangled;
  return symbols.Find(Name(Slice(guard, guard.find_first_not_of("0123456789"))));
}

bool MayBeShared(const Symbol& symbol, const format::Format& format) {
  const bool is_common = symbol.origin == Symbol::Origin::kCommon;
  // A name that starts with "__", such as a context slot's, belongs to a compiler or a runtime, and
  // each module keeps its own copy.
  if (symbol.visibility != format::Symbol::Visibility::kDefault ||
      (!symbol.is_weak && !is_common) || symbol.type == format::Symbol::Type::kFunction ||
      symbol.name.text().starts_with("__"))
    return false;
  return is_common || (symbol.origin == Symbol::Origin::kObject && symbol.chunk &&
                       symbol.chunk->input->role != format::Section::Role::kCode &&
                       format.IsSingleton(symbol.name.text(), *symbol.chunk->input));
}

// ld takes a common symbol as a reference if a library defines the variable, so a common symbol
// is shared with another module, but not with the process.
Import FindOtherCopy(const Symbol& symbol, Environment& environment) {
  Import import = environment.FindInModules(symbol.name, symbol.size);
  if (import.source == Import::Source::kNowhere && symbol.origin != Symbol::Origin::kCommon)
    import = environment.FindSingleton(symbol.name, symbol.size, symbol.is_thread_local);
  return import.is_thread_local == symbol.is_thread_local ? import : Import();
}

// Code that is not position-independent reaches a variable with 32 bits. Sharing a constant is not
// worth tying such code to the address of a library.
std::unordered_set<const Symbol*> FindDirectlyReferenced(
    const SymbolTable& symbols, const std::vector<BoundImport>& constants) {
  std::unordered_set<const Symbol*> candidates, found;
  for (const BoundImport& constant : constants) candidates.insert(constant.symbol);
  std::vector<format::Relocation> relocations;
  for (const InputFile* file : symbols.files) {
    const auto is_candidate = [&](const Symbol* symbol) {
      return symbol && candidates.contains(symbol);
    };
    if (candidates.empty() || std::ranges::none_of(file->symbols, is_candidate)) continue;
    for (uint32_t section = 0; section < file->chunks.size(); ++section) {
      if (!file->IsLinked(section)) continue;
      try {
        file->object->ReadRelocations(section, relocations);
      } catch (const Error&) {
        continue;  // ScanRelocations reports the damage, with the file's name.
      }
      for (const format::Relocation& relocation : relocations) {
        const Symbol* symbol = file->symbols[relocation.symbol];
        if (relocation.type->referent == format::Referent::kSymbol &&
            relocation.type->operand.width < sizeof(uint64_t) && is_candidate(symbol))
          found.insert(symbol);
      }
    }
  }
  return found;
}

}  // namespace

void ShareSingletons(SymbolTable& symbols, const format::Format& format, Environment& environment,
                     std::vector<BoundImport>& imports, Workers& workers) {
  std::vector<BoundImport> guards;
  std::vector<BoundImport> constants;
  const auto may_be_shared = [&](const Symbol& symbol) { return MayBeShared(symbol, format); };
  workers.ForEachIf(symbols.globals, may_be_shared, [&](Symbol& symbol) {
    const Import import = FindOtherCopy(symbol, environment);
    if (import.source == Import::Source::kNowhere) return;
    if (symbol.name.text().starts_with(kGuardPrefix)) {
      guards.push_back({&symbol, import});
    } else if (import.source == Import::Source::kHost &&
               symbol.chunk->input->role == format::Section::Role::kConstants) {
      constants.push_back({&symbol, import});
    } else {
      Bind(symbol, import, imports);
    }
  });
  if (constants.empty() && guards.empty()) return;
  const std::unordered_set<const Symbol*> kept = FindDirectlyReferenced(symbols, constants);
  for (const BoundImport& constant : constants) {
    if (!kept.contains(constant.symbol)) Bind(*constant.symbol, constant.import, imports);
  }
  // Another copy's guard would keep the module's own variable from ever being constructed.
  for (const BoundImport& guard : guards) {
    const Symbol* variable = GuardedVariable(symbols, guard.symbol->name.text());
    if (!variable || variable->origin != Symbol::Origin::kObject)
      Bind(*guard.symbol, guard.import, imports);
  }
}

std::vector<SharedVariable> ListSharedVariables(const std::vector<BoundImport>& imports) {
  std::vector<SharedVariable> variables;
  for (const auto& [symbol, import, deferred] : imports) {
    const std::string_view name = symbol->name.text();
    if (symbol->file && !import.is_thread_local && symbol->type != format::Symbol::Type::kFunction)
      variables.push_back(
          {std::string(name), symbol->target.address(), name.starts_with(kGuardPrefix)});
  }
  return variables;
}

}  // namespace orclink::link
