#pragma once

#include <llvm/AsmParser/AsmParserContext.h>
#include <llvm/IR/Module.h>

#include <optional>
#include <string>

namespace orclink_llvm {

// Returns the start of the verifier's report if the module is broken. Like LLVM's tools, it drops
// debug information that cannot be used, and goes on.
std::optional<std::string> Verify(llvm::Module& module);

// The position of the first instruction that the verifier quotes, or else of the first broken
// function; nothing for a fault outside one.
std::optional<llvm::FileLoc> LocateFault(llvm::Module& module,
                                         const llvm::AsmParserContext& positions);

}  // namespace orclink_llvm
