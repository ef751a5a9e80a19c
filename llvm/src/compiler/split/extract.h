#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Module.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/split/merge.h"
#include "compiler/split/partition.h"

namespace orclink_llvm {

// Moves definitions out of a module, into modules of their own in the same context.
//
// A part can use another's internal symbols: they become hidden, and MergeObjects makes them local
// again. A part holds nothing that it does not use, so that it is the same until its code changes.
class Extractor {
 public:
  struct Part {
    std::unique_ptr<llvm::Module> module;
    Renames renames;
  };

  explicit Extractor(llvm::Module& source);

  Part TakeCode(const Definitions& definitions) { return Take(definitions, /*is_last=*/false); }

  // Comes last, and also takes all that describes the module as a whole.
  Part TakeData(const Definitions& definitions) { return Take(definitions, /*is_last=*/true); }

  // The symbols that were local in the source.
  [[nodiscard]] const llvm::StringSet<>& locals() const { return locals_; }

 private:
  class Mover;

  // What a compile unit lists. These are set aside, or each part would describe all of them.
  struct UnitLists {
    llvm::DICompileUnit* unit;
    llvm::MDTuple *enums, *types, *imports, *macros;
    std::vector<llvm::DIGlobalVariableExpression*> variables;
  };

  Part Take(const Definitions& definitions, bool is_last);
  void MoveDebugInfo(const Definitions& definitions, bool is_last, Mover& mover);

  llvm::Module& source_;
  llvm::StringSet<> locals_;
  llvm::DenseSet<const llvm::GlobalValue*> retained_;  // The members of llvm.used.
  std::vector<UnitLists> units_;
  // The variables that no part has described yet, and their places in `units_`.
  llvm::DenseMap<const llvm::DIGlobalVariableExpression*, size_t> undescribed_;
};

}  // namespace orclink_llvm
