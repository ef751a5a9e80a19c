#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <memory>
#include <string>

namespace orclink_llvm {

// A module with a context of its own, so that modules compile in parallel.
struct ParsedIr {
  ParsedIr();

  std::string errors;  // The context's error diagnostics so far.
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
};

struct IrText {
  std::string text;
  std::string name;
  bool from_bitcode = false;  // Then the user has never seen the text, and positions mean nothing.
};

// Returns text as UTF-8 with no byte-order mark and with LF line ends.
std::string NormalizeText(std::string text);

// Parses and verifies normalised text. Throws std::invalid_argument, with the name and position.
std::unique_ptr<ParsedIr> ParseIr(const IrText& ir);

}  // namespace orclink_llvm
