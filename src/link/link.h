// The linker: a pure function from objects, and answers about the names that they lack, to an
// image.
//
// It does what ld does. It chooses one definition for each name, lays the sections out in segments,
// adds a global offset table and stubs for what lies outside, and patches every reference. Unlike
// ld's, its output is not a file but bytes for addresses that the caller chooses, so nothing is
// left for a dynamic loader to do. It knows no object format, makes no system call, and runs no
// code. Its threads are lent to it, and neither the image nor the first error depends on them.
//
// The caller calls Plan, finds the memory that Plan asks for, and calls Write. passes.h lists the
// passes behind Plan and Write.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/inputs.h"
#include "link/interface.h"
#include "link/passes.h"
#include "support/error.h"

namespace orclink::link {

class Link : NoCopy {
 public:
  // `earlier` is null for a module that cannot grow.
  Link(const format::Format& format, format::Inputs inputs, Environment& environment,
       const EarlierLinks* earlier);
  ~Link();

  // `report` gets duplicate and undefined symbols. If it returns, the link goes on without them,
  // which gives an image that can be described but must never run.
  MemoryNeeds Plan(FunctionRef<void(const Error&)> report);
  // Writes the image and its symbol table. `copy` brings a section that is in memory to its output,
  // and may be called on several threads at once. `create_thread_locals` fills in the plan's
  // answers.
  Result Write(const Placement& placement, Definitions& definitions, std::string_view label,
               FunctionRef<void(const SectionCopy&)> copy,
               FunctionRef<void(format::TlsPlan&)> create_thread_locals);

  // Call this after Write. The sparse buffers of archive members can then no longer be filled.
  void CloseFiles() { open_files_.clear(); }

  // The imports whose libraries are not open yet. Binding them neither allocates nor fails.
  std::vector<std::string_view> ListDeferredImports() const;
  void BindDeferredImports(std::span<const uint64_t> addresses);
  // Call this after BindDeferredImports, which may outdate the initializers in Write's result.
  Initializers ListInitializers() const { return link::ListInitializers(sections_, tables_); }

  // A global symbol that this link defines. Null before Write.
  const Definition* Find(Name name) const;

  // True if a relocation or another global symbol leads into the section of this global symbol.
  bool IsSectionReferenced(Name name) const;

  // Gets a name, where it was found, and whether every reference to it is weak.
  using ImportVisitor = FunctionRef<void(Name, const Import&, bool)>;
  void ForEachImport(ImportVisitor visit) const;
  // Like ForEachImport, for the names that were found nowhere.
  void ForEachMissingImport(ImportVisitor visit) const;

  // Without thread-locals. Call it once every import has its address.
  std::vector<SharedVariable> ListSharedVariables() const {
    return link::ListSharedVariables(imports_);
  }

  // In link order, with the archive members that were needed.
  std::vector<const format::Object*> ListObjects() const;
  // The objects of ListObjects with their addresses. Call it after Write.
  std::vector<format::PlacedObject> ListPlacedObjects() const;
  Summary Summarize() const;

  // Lets later links use this link's groups and archives. A failure changes nothing.
  void AddTo(EarlierLinks& earlier) const;

 private:
  void CloseArchives();
  char* OutputOf(const Chunk& chunk, const Placement& placement);
  void WriteChunks(std::span<Chunk* const> chunks, const Placement& placement,
                   FunctionRef<void(const SectionCopy&)> copy);
  void WriteFile(const InputFile& file, const Placement& placement,
                 FunctionRef<void(const SectionCopy&)> copy, BumpAllocator& allocator);
  void PrefaultCode(std::span<InputFile* const> files, const Placement& placement) const;
  void WriteSegments(const Placement& placement, FunctionRef<void(const SectionCopy&)> copy);

  const format::Format& format_;
  format::Inputs inputs_;
  std::vector<std::shared_ptr<const void>> open_files_;
  Environment& environment_;
  const EarlierLinks* earlier_;
  Workers workers_;
  BumpAllocator& allocator_ = workers_.allocator();

  // What each pass gives.
  SymbolTable symbols_;
  std::vector<BoundImport> imports_;
  Tables tables_;
  Sections sections_;
  ScanResult scan_;
  Layout layout_;
  const Definitions* definitions_ = nullptr;
};

}  // namespace orclink::link
