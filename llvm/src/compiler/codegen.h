#pragma once

#include <llvm/Support/CodeGen.h>

#include <string>

#include "compiler/input/parse.h"
#include "compiler/options.h"

namespace orclink_llvm {

// Both throw std::runtime_error with LLVM's diagnostics.

// After SelectTarget: makes `ir` position-independent, and optimises it unless its producer has.
void PrepareForCodegen(ParsedIr& ir, const Options& options);

// Returns prepared IR, which this uses up, as an object or as assembly.
std::string GenerateCode(ParsedIr& ir, const Options& options, llvm::CodeGenFileType type);

}  // namespace orclink_llvm
