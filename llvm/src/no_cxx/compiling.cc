// Passes and code through LLVM's C API. A module is always compiled whole, on one thread.
#include <llvm-c/Transforms/PassBuilder.h>

#include <stdexcept>

#include "compiler/layer.h"

namespace orclink_llvm::layer {
namespace {

// TVM always fuses a multiply with an add, which the C API can ask only of each instruction.
void AllowFusing(LLVMModuleRef module) {
  for (LLVMValueRef function : Functions(module)) {
    for (LLVMValueRef instruction : Instructions(function)) {
      if (!LLVMCanValueUseFastMathFlags(instruction)) continue;
      LLVMSetFastMathFlags(instruction,
                           LLVMGetFastMathFlags(instruction) | LLVMFastMathAllowContract);
    }
  }
}

}  // namespace

void TuneMachine(LLVMTargetMachineRef machine, LLVMModuleRef module, LLVMCodeGenFileType output) {}

Steps PlanSteps(LLVMModuleRef /*module*/, const Options& options) {
  return {.level = options.opt_level, .runs_passes = true};
}

void Optimize(LLVMModuleRef module, LLVMTargetMachineRef machine, int64_t level) {
  const std::string passes =
      "function(lower-allow-check,lower-guard-intrinsic,lower-widenable-condition,"
      "lower-matrix-intrinsics<minimal>),default<O" +
      std::to_string(level) + ">";
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMPassBuilderOptionsSetLoopUnrolling(options, level >= 2);
  LLVMPassBuilderOptionsSetLoopInterleaving(options, level >= 2);
  LLVMPassBuilderOptionsSetCallGraphProfile(options, false);
  LLVMCantFail(LLVMRunPasses(module, passes.c_str(), machine, options));
  LLVMDisposePassBuilderOptions(options);
}

std::string Emit(LLVMModuleRef module, Machine& machine, LLVMCodeGenFileType output) {
  if (IsFromTvm(module)) AllowFusing(module);
  char* error = nullptr;
  LLVMMemoryBufferRef code = nullptr;
  const bool has_failed =
      LLVMTargetMachineEmitToMemoryBuffer(*machine, module, output, &error, &code);
  std::string bytes = Take(code);
  if (has_failed) throw std::runtime_error(Take(error));
  return bytes;
}

std::unique_ptr<Parts> Divide(std::unique_ptr<ParsedIr>& /*ir*/, const PartSettings& /*settings*/,
                              ObjectCount /*count*/) {
  return nullptr;
}

bool IsDivisible(LLVMModuleRef /*module*/) { return false; }

std::unique_ptr<LazyParts> DivideLazily(std::unique_ptr<ParsedIr> /*ir*/,
                                        const PartSettings& /*settings*/,
                                        const std::vector<bool>& /*compiled*/) {
  return nullptr;
}

}  // namespace orclink_llvm::layer
