#include "link/symbol_table.h"

#include <algorithm>
#include <map>
#include <utility>

#include "link/diagnostics.h"
#include "support/text.h"

namespace orclink::link {
namespace {

using Binding = format::Symbol::Binding;
using Kind = format::Symbol::Kind;

constexpr size_t kLast = SIZE_MAX;  // In an InputFile's position: after all the others.

enum class Strength : uint8_t { kNone, kWeakCommon, kWeak, kCommon, kStrong };

Strength StrengthOf(const Symbol& symbol) {
  if (symbol.origin == Symbol::Origin::kCommon)
    return symbol.is_weak ? Strength::kWeakCommon : Strength::kCommon;
  if (symbol.origin == Symbol::Origin::kEarlierLink) return Strength::kStrong;
  if (symbol.origin != Symbol::Origin::kObject) return Strength::kNone;
  return symbol.is_weak ? Strength::kWeak : Strength::kStrong;
}

Strength StrengthOf(const format::Symbol& entry) {
  if (entry.kind == Kind::kCommon)
    return entry.binding == Binding::kWeak ? Strength::kWeakCommon : Strength::kCommon;
  return entry.binding == Binding::kGlobal ? Strength::kStrong : Strength::kWeak;
}

bool IsDefinition(const InputFile& file, const format::Symbol& entry) {
  return entry.kind == Kind::kInSection ? file.IsLinked(entry.section)
                                        : entry.kind != Kind::kUndefined;
}

bool NeedsDefinition(const Symbol& symbol) {
  using enum Symbol::Origin;
  return !symbol.prefers_fallback &&
         (symbol.origin == kUnknown || symbol.origin == kNowhere || symbol.origin == kCommon);
}

std::string DescribeDefinition(const Symbol& symbol) {
  if (symbol.foreign) return Printable(symbol.foreign->file()) + ", which is already linked";
  return symbol.chunk ? DescribePlace({symbol.chunk, symbol.value})
                      : Printable(symbol.file->object->name);
}

}  // namespace

void SymbolTable::Resolve(const format::Inputs& inputs) {
  for (const auto& placed : inputs.archives) {
    if (!placed.is_whole) archives_.Add(placed);
  }
  archives_.MergeIndexes();
  groups_may_repeat_ = earlier_ || inputs.objects.size() > 1 || archives_.size() > 0;
  OpenObjects(inputs);
  for (size_t index = 0; index < files.size(); ++index) {
    files[index]->position = {index, kLast, 0};
    AddFile(*files[index]);
  }
  ReadAhead(inputs);
  do {
    PullMembers();
  } while (AddDefaultLibraries());
}

// Adds the libraries that objects ask for, as with COFF's /DEFAULTLIB, after all the others.
// Returns true if any is an archive, so that the search must be repeated.
bool SymbolTable::AddDefaultLibraries() {
  const size_t archive_count = archives_.size();
  for (const InputFile* file : files) {
    for (const std::string_view name : file->object->default_libraries) {
      const auto [archive, is_new] = default_libraries_.Insert(name);
      if (!is_new) continue;
      archive = environment_.AddDefaultLibrary(name);
      if (archive) archives_.Add({archive, kLast});
    }
  }
  if (archives_.size() == archive_count) return false;
  archives_.MergeIndexes();
  ExpectRepeatedGroups();
  wanted_.clear();
  for (Symbol* symbol : globals) {
    if (symbol->is_required) wanted_.push_back(symbol);
  }
  return true;
}

bool SymbolTable::ResolveMissingFrom(std::shared_ptr<const format::Archive> archive) {
  const size_t file_count = files.size();
  EndSearch();
  archives_.Add({std::move(archive), kLast});
  ExpectRepeatedGroups();
  wanted_.clear();
  for (Symbol* symbol : globals) {
    if (symbol->origin == Symbol::Origin::kNowhere && symbol->is_required)
      wanted_.push_back(symbol);
  }
  PullMembers();
  return files.size() > file_count;
}

// A lone object's groups were not listed, but archive members may now repeat them.
void SymbolTable::ExpectRepeatedGroups() {
  if (std::exchange(groups_may_repeat_, true) || files.empty()) return;
  names_.Reserve(globals.size() + files.front()->object->groups.size(), workers_.allocator());
  InternSignatures(*files.front(), workers_.allocator());
  DiscardRepeatedGroups(*files.front());
}

void SymbolTable::AddFile(InputFile& file) {
  const format::Object& object = *file.object;
  if (groups_may_repeat_) file.PrefetchSymbols();
  DiscardRepeatedGroups(file);
  for (size_t index = 0; index < file.symbols.size(); ++index) {
    if (Symbol* symbol = file.symbols[index]) AddGlobal(*symbol, file, object.symbols[index]);
  }
  for (const format::Object::WeakAlias& alias : object.weak_aliases) {
    Symbol& symbol = *file.symbols[alias.symbol];
    if (symbol.fallback || IsDefinition(file, object.symbols[alias.fallback])) continue;
    symbol.fallback = file.symbols[alias.fallback];
    symbol.prefers_fallback = !alias.prefers_host;
  }
}

void SymbolTable::DiscardRepeatedGroups(InputFile& file) {
  for (size_t index = 0; index < file.signatures.size(); ++index) {
    const KeptGroup incoming{&file, &file.object->groups[index]};
    Symbol& signature = *file.signatures[index];
    if (earlier_ && earlier_->groups.Find(signature.name)) {
      file.is_group_discarded[index + 1] = true;
    } else if (signature.group == Symbol::kNone) {
      signature.group = groups.size();
      groups.emplace_back(signature.name, incoming);
    } else {
      file.is_group_discarded[index + 1] =
          incoming.group->selection == format::Group::Selection::kAny ||
          !Replaces(incoming, groups[signature.group].second);
    }
  }
}

void SymbolTable::AddGlobal(Symbol& symbol, const InputFile& file, const format::Symbol& entry) {
  if (!symbol.is_listed) List(symbol);
  symbol.visibility = std::max(symbol.visibility, entry.visibility);
  bool is_wanted = entry.kind == Kind::kCommon && symbol.origin != Symbol::Origin::kCommon;
  if (IsDefinition(file, entry)) {
    Define(symbol, file, entry);
  } else {
    // A definition in a discarded group becomes a strong reference to the copy that was kept.
    const bool is_required = entry.binding != Binding::kWeak ||
                             (entry.kind == Kind::kInSection && file.IsDiscarded(entry.section));
    is_wanted = is_required && !std::exchange(symbol.is_required, true);
    if (symbol.origin == Symbol::Origin::kUnknown) {
      symbol.is_thread_local |= entry.type == format::Symbol::Type::kThreadLocal;
    }
  }
  if (is_wanted && archives_.size() > 0 && NeedsDefinition(symbol)) wanted_.push_back(&symbol);
}

void SymbolTable::List(Symbol& symbol) {
  symbol.is_listed = true;
  globals.push_back(&symbol);
  if (const Definition* earlier = earlier_ ? earlier_->globals.Find(symbol.name) : nullptr) {
    symbol.origin = Symbol::Origin::kEarlierLink;
    symbol.foreign = earlier;
    symbol.value = earlier->address;
    symbol.size = earlier->size;
    symbol.is_thread_local = earlier->is_thread_local;
  }
}

void SymbolTable::Define(Symbol& symbol, const InputFile& file, const format::Symbol& entry) {
  const Strength existing =
      any_group_is_replaced_ && IsReplaced(symbol.chunk) ? Strength::kNone : StrengthOf(symbol);
  const Strength incoming = StrengthOf(entry);
  // Code that is already linked cannot be pointed at a larger variable.
  const bool outgrows = symbol.foreign && entry.kind == Kind::kCommon && entry.size > symbol.size;
  if ((existing == Strength::kStrong && incoming == Strength::kStrong) || outgrows) {
    Symbol second;
    second.DefineAs(file, entry);
    // The same definition seen twice is no duplicate.
    if (!symbol.foreign && symbol.chunk == second.chunk && symbol.value == second.value) return;
    ++duplicate_count_;
    duplicates_ +=
        Concat("\n  ", Demangled(entry.name), "\n    defined in ", DescribeDefinition(symbol),
               "\n    defined again in ", DescribeDefinition(second));
  } else if (symbol.origin == Symbol::Origin::kCommon && entry.kind == Kind::kCommon) {
    symbol.value = std::max(symbol.value, entry.value);
    symbol.size = std::max(symbol.size, entry.size);
    symbol.is_far &= entry.is_far;
  } else if (incoming > existing && symbol.origin != Symbol::Origin::kImport) {
    symbol.DefineAs(file, entry);
  }
}

std::string SymbolTable::DescribeDuplicates() const {
  if (duplicate_count_ == 0) return "";
  return Concat(duplicate_count_, " duplicate symbol", duplicate_count_ > 1 ? "s" : "",
                duplicates_);
}

// Each archive in turn supplies all the members that it can, as under ld. Then the search repeats,
// so the archives' order only decides between two definitions.
void SymbolTable::PullMembers() {
  const size_t file_count = files.size();
  std::map<size_t, Offers> offers;  // By archive.
  for (size_t archive = 0;;) {
    for (const Symbol* symbol : std::exchange(wanted_, {})) {
      if (!NeedsDefinition(*symbol)) continue;
      archives_.ForEachOffer(symbol->name, [&](size_t number, ArchiveSearch::Offer offer) {
        offers[number].emplace_back(offer, symbol);
      });
    }
    if (offers.empty()) break;
    const auto next = offers.lower_bound(archive);
    auto turn = offers.extract(next != offers.end() ? next : offers.begin());
    archive = turn.key();
    PullFrom(archive, std::move(turn.mapped()));
  }
  if (files.size() > file_count) std::ranges::sort(files, {}, &InputFile::position);
  for (size_t index = 0; index < files.size(); ++index) files[index]->index = index;
  if (any_group_is_replaced_) UndefineReplacedSymbols();
  ApplyWeakAliases();
}

// Members are pulled in archive order, so that an earlier member can override a later member's weak
// definition.
void SymbolTable::PullFrom(size_t archive, Offers offers) {
  std::ranges::stable_sort(offers, {}, [](const auto& offer) { return offer.first.rank; });
  for (const auto& [offer, symbol] : offers) {
    if (!NeedsDefinition(*symbol)) continue;
    OpenMember& open = members_[offer.member];
    if (open.is_pulled || environment_.IsSupplied(symbol->name) ||
        environment_.IsDefinedBefore(*offer.member->archive, symbol->name))
      continue;
    if (symbol->origin == Symbol::Origin::kCommon && !DefinesVariable(*offer.member, symbol->name))
      continue;
    if (!open.file) OpenPulledMember(*offer.member, open);
    open.is_pulled = true;
    open.file->position = {archives_.objects_before(archive), archive, offer.rank};
    files.push_back(open.file);
    AddFile(*open.file);
  }
}

// True if the member has a strong definition of `name` as data. As under ld, only such a definition
// replaces a common symbol.
bool SymbolTable::DefinesVariable(const Member& member, Name name) {
  const auto [variables, is_new] = variables_of_member_.try_emplace(&member);
  if (is_new) {
    const std::unique_ptr<format::Object> object = member.Parse();
    if (!object->is_pulled_for_common_symbols) return false;
    for (const format::Symbol& entry : object->symbols) {
      if (entry.kind == Kind::kInSection && entry.binding == Binding::kGlobal &&
          entry.type != format::Symbol::Type::kFunction) {
        variables->second.Insert(workers_.allocator().Copy(entry.name));
      }
    }
  }
  return variables->second.Find(name) != nullptr;
}

void SymbolTable::ApplyWeakAliases() {
  for (const InputFile* file : files) {
    for (const auto [index, fallback, prefers_host] : file->object->weak_aliases) {
      format::Symbol entry = file->object->symbols[fallback];
      entry.binding = Binding::kWeak;
      if (IsDefinition(*file, entry)) Define(*file->symbols[index], *file, entry);
    }
  }
}

}  // namespace orclink::link
