#pragma once

#include <llvm-c/Types.h>

namespace orclink_llvm {

// Whether the module's assembly may read a file, so that the IR alone does not decide the object.
bool AssemblyMayReadFiles(LLVMModuleRef module);

}  // namespace orclink_llvm
