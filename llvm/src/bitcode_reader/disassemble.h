#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <string>

#include "compiler/input/old_coroutines.h"

namespace orclink_llvm {

// The reader's answer is kStarted, which it writes at once, then a text, and then one of the two
// ends. IR and messages hold no NUL, so an answer that was cut short has neither end.
inline constexpr llvm::StringLiteral kStarted = "\n";
inline constexpr auto kEndOfIr = llvm::StringLiteral::withInnerNUL("\0IR");
inline constexpr auto kEndOfError = llvm::StringLiteral::withInnerNUL("\0error");

// Returns the answer for `bitcode`, less its start. Damaged bitcode can crash this.
inline std::string Disassemble(llvm::StringRef bitcode) {
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo*, void*) {});
  auto module = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "orclink_llvm"), context);
  if (!module) return llvm::toString(module.takeError()) + kEndOfError.str();
  UpgradeCoroutines(**module);
  std::string answer;
  llvm::raw_string_ostream stream(answer);
  stream << **module << kEndOfIr;
  return answer;
}

}  // namespace orclink_llvm
