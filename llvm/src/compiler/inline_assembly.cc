#include "compiler/inline_assembly.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "compiler/ir.h"

namespace orclink_llvm {
namespace {

// A macro or a repeat can put a directive's name together from pieces.
bool MayReadFiles(std::string_view assembly) {
  static constexpr auto kDirectives =
      std::to_array<std::string_view>({".incbin", ".include", ".irp", ".macro"});
  const auto lower_case = [](char c) { return c >= 'A' && c <= 'Z' ? c | 0x20 : c; };
  return std::ranges::any_of(kDirectives, [&](std::string_view name) {
    return !std::ranges::search(assembly, name, {}, lower_case).empty();
  });
}

bool AnyFunctionMayReadFiles(LLVMModuleRef module) {
  for (LLVMValueRef function : Functions(module)) {
    for (LLVMValueRef instruction : Instructions(function)) {
      LLVMValueRef assembly = LLVMIsAInlineAsm(CalleeOf(instruction));
      if (!assembly) continue;
      size_t size = 0;
      const char* text = LLVMGetInlineAsmAsmString(assembly, &size);
      if (MayReadFiles({text, size})) return true;
    }
  }
  return false;
}

}  // namespace

bool AssemblyMayReadFiles(LLVMModuleRef module) {
  size_t size = 0;
  const char* text = LLVMGetModuleInlineAsm(module, &size);
  return MayReadFiles({text, size}) || AnyFunctionMayReadFiles(module);
}

}  // namespace orclink_llvm
