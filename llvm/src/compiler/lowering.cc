#include "compiler/lowering.h"

#include <llvm/Transforms/Scalar/LowerMatrixIntrinsics.h>

namespace orclink_llvm {

bool NeedsLowering(const llvm::Module& module) { return false; }

void AddLoweringPasses(llvm::PassBuilder& builder) {}

}  // namespace orclink_llvm
