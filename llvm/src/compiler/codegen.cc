#include "compiler/codegen.h"

#include <stdexcept>
#include <utility>

#include "compiler/layer.h"
#include "compiler/summary.h"
#include "compiler/target/machine.h"
#include "compiler/target/triple.h"
#include "compiler/threads.h"
#include "compiler/unsupported/unsupported.h"
#include "support/text.h"

namespace orclink_llvm {
namespace {

// clang assumes an executable unless it is given -fPIC. Such code expects its thread-locals to be
// in the program's own block.
void LeaveThreadLocalToLoader(LLVMValueRef value) {
  if (LLVMIsAGlobalVariable(value) && LLVMGetThreadLocalMode(value) == LLVMLocalExecTLSModel) {
    LLVMSetThreadLocalMode(value, LLVMGeneralDynamicTLSModel);
  }
}

void KeepExport(LLVMValueRef value) {
  // The optimiser drops a linkonce definition that nothing in the module uses; a lookup is a use.
  const LLVMLinkage linkage = LLVMGetLinkage(value);
  if (linkage == LLVMLinkOnceAnyLinkage) LLVMSetLinkage(value, LLVMWeakAnyLinkage);
  if (linkage == LLVMLinkOnceODRLinkage) LLVMSetLinkage(value, LLVMWeakODRLinkage);
  // A DLL exports only what asks for it.
  if (HostFormat() == ObjectFormat::kCoff) LLVMSetDLLStorageClass(value, LLVMDLLExportStorageClass);
}

void RequireSuccess(const ParsedIr& ir) {
  if (IsStopped()) throw std::runtime_error("it was stopped");
  if (!ir.errors.empty()) throw std::runtime_error(std::string(TrimEnd(ir.errors)));
}

}  // namespace

Steps PrepareForCodegen(ParsedIr& ir, const Options& options) {
  for (LLVMValueRef value : GlobalValues(ir.module)) {
    LeaveThreadLocalToLoader(value);
    if (IsExport(value)) KeepExport(value);
  }
  RefuseMisusedIntrinsics(ir.module);
  Steps steps = layer::PlanSteps(ir.module, options);
  if (steps.lowers_whole_module) RunPasses(ir, options, steps);
  return steps;
}

void RunPasses(ParsedIr& ir, const Options& options, Steps& steps) {
  if (!std::exchange(steps.runs_passes, false)) return;
  layer::Optimize(ir.module, *Machine(ir.module, options, steps.level), steps.level);
  RequireSuccess(ir);
}

std::string GenerateCode(ParsedIr& ir, const Options& options, Steps steps,
                         LLVMCodeGenFileType output) {
  RunPasses(ir, options, steps);
  RefuseUnsupportedCode(ir.module);
  Machine machine(ir.module, options, steps.level, output);
  std::string code = layer::Emit(ir.module, machine, output);
  RequireSuccess(ir);
  return code;
}

}  // namespace orclink_llvm
