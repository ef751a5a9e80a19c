#pragma once

#include <llvm/IR/Module.h>

#include <vector>

namespace orclink_llvm {

using Definitions = std::vector<llvm::GlobalValue*>;

// A module's definitions, divided into parts that can be compiled apart.
struct Partition {
  struct Part {
    Definitions definitions;
    size_t instructions = 0;
  };
  std::vector<Part> code;  // In the module's order.
  Definitions data;        // Variables, the lists of constructors, and what must be beside them.
};

// The result depends on the module alone, and a change to one function moves no other part's
// bounds but the next one's. A module that is small, or that must stay whole, gets under two parts.
Partition PartitionModule(llvm::Module& module);

}  // namespace orclink_llvm
