#pragma once

#include <llvm/Pass.h>

namespace orclink_llvm {

// A pass to run just before loop strength reduction (LSR), which it keeps off the loops that gain
// nothing. The pass manager that takes it owns it.
llvm::Pass* CreateRowLoopExemption();

}  // namespace orclink_llvm
