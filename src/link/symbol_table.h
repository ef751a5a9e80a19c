// Symbol resolution: choosing one definition for each global name.
//
// A strong definition beats a common symbol, which beats a weak definition, and of two weak ones
// the first wins. Two strong ones are an error. A name that is still undefined pulls in the archive
// member that defines it, and that member's own references may pull in more.
//
// Those choices depend on the order of the files, so one thread makes them. What comes before them
// is done for many files at once: see input_files.cc.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "format/inputs.h"
#include "link/archive_search.h"
#include "link/chunk.h"
#include "link/interner.h"

namespace orclink::link {

class SymbolTable : NoCopy {
 public:
  // `earlier` is null for a module that cannot grow.
  SymbolTable(const EarlierLinks* earlier, Environment& environment, Workers& workers)
      : earlier_(earlier), environment_(environment), workers_(workers), archives_(earlier) {}

  void Resolve(const format::Inputs& inputs);
  // Searches one more archive for the names that were found nowhere. True if it had any.
  bool ResolveMissingFrom(std::shared_ptr<const format::Archive> archive);

  Symbol* Find(Name name) const {
    Symbol* symbol = names_.Find(name);
    return symbol && symbol->is_listed ? symbol : nullptr;
  }
  // Lets go of the archives, once no more will be searched.
  void EndSearch() { archives_ = ArchiveSearch(nullptr); }
  // The message for all duplicate definitions, or "".
  std::string DescribeDuplicates() const;

  struct KeptGroup {
    const InputFile* file = nullptr;
    const format::Group* group = nullptr;
  };

  std::vector<InputFile*> files;                   // In link order.
  std::vector<Symbol*> globals;                    // In the order first seen.
  std::vector<std::pair<Name, KeptGroup>> groups;  // The COMDAT groups that this link keeps.

 private:
  using Member = format::Archive::Member;

  using Offers = std::vector<std::pair<ArchiveSearch::Offer, const Symbol*>>;
  using Guesses = std::vector<std::pair<const Member*, Name>>;
  struct OpenMember {
    std::unique_ptr<format::Object> object;
    InputFile* file = nullptr;  // Null until the member is read.
    bool is_pulled = false;
  };

  // input_files.cc
  InputFile& Open(const format::Object& object, BumpAllocator& allocator);
  void InternGlobals(InputFile& file, BumpAllocator& allocator);
  void OpenPulledMember(const Member& member, OpenMember& open);
  void InternSignatures(InputFile& file, BumpAllocator& allocator);
  void OpenObjects(const format::Inputs& inputs);
  Guesses GuessMembers(const InputFile& file) const;
  void ReadAhead(const format::Inputs& inputs);

  // group_selection.cc
  bool Replaces(KeptGroup offered, KeptGroup& kept);
  bool IsReplaced(const Chunk* chunk) const;
  void UndefineReplacedSymbols();

  void AddFile(InputFile& file);
  void ExpectRepeatedGroups();
  void DiscardRepeatedGroups(InputFile& file);
  void AddGlobal(Symbol& symbol, const InputFile& file, const format::Symbol& entry);
  void List(Symbol& symbol);
  void Define(Symbol& symbol, const InputFile& file, const format::Symbol& entry);
  void ApplyWeakAliases();
  void PullMembers();
  bool AddDefaultLibraries();
  void PullFrom(size_t archive, Offers offers);
  bool DefinesVariable(const Member& member, Name name);

  const EarlierLinks* earlier_;
  Environment& environment_;
  Workers& workers_;
  Interner names_;
  bool groups_may_repeat_ = true;
  bool any_group_is_replaced_ = false;

  ArchiveSearch archives_;
  NameTable<std::shared_ptr<const format::Archive>> default_libraries_;  // Null if no archive.
  std::vector<Symbol*> wanted_;  // The symbols that the archives have yet to be asked for.
  std::unordered_map<const Member*, OpenMember> members_;
  std::unordered_map<const Member*, NameTable<bool>> variables_of_member_;

  std::string duplicates_;
  size_t duplicate_count_ = 0;
};

}  // namespace orclink::link
