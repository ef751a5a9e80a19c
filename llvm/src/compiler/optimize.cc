#include "compiler/optimize.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Support/JSON.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "compiler/fork_barrier.h"
#include "compiler/lowering.h"

namespace orclink_llvm {
namespace {

// IR does not record which passes have run, but they leave marks. GlobalOpt gives unnamed_addr or
// local_unnamed_addr to each function that is only called, and SROA leaves no variable in memory
// that could be a register.
bool IsSimplified(const llvm::Function& function) {
  if (function.hasAvailableExternallyLinkage()) return false;
  if (function.hasOptNone()) return true;
  if (!function.hasAtLeastLocalUnnamedAddr() && !function.hasAddressTaken()) return false;
  return llvm::none_of(function.getEntryBlock(), [](const llvm::Instruction& instruction) {
    const auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    return variable && llvm::isAllocaPromotable(variable);
  });
}

bool HasVectorizedLoop(const llvm::Function& function) {
  return llvm::any_of(function, [](const llvm::BasicBlock& block) {
    llvm::MDNode* loop = block.getTerminator()->getMetadata(llvm::LLVMContext::MD_loop);
    return loop && llvm::any_of(loop->operands(), [](const llvm::Metadata* operand) {
             const auto* hint = llvm::dyn_cast_or_null<llvm::MDNode>(operand);
             return hint && hint->getNumOperands() > 0 &&
                    hint->getOperand(0).equalsStr("llvm.loop.isvectorized");
           });
  });
}

// TVM records its target, with the level unless that is the default, which is the highest.
std::optional<int64_t> TvmOptLevel(const llvm::Module& module) {
  const auto* flag = llvm::dyn_cast_or_null<llvm::MDString>(module.getModuleFlag("tvm_target"));
  if (!flag) return std::nullopt;
  const auto target = llvm::expectedToOptional(llvm::json::parse(flag->getString()));
  if (!target || !target->getAsObject()) return std::nullopt;
  return target->getAsObject()->getInteger("opt-level").value_or(3);
}

}  // namespace

bool IsOptimized(const llvm::Module& module) {
  // With -flto, clang leaves the second half of the pipeline to the linker.
  if (module.getModuleFlag("EnableSplitLTOUnit") || NeedsLowering(module)) return false;
  bool vectorized = false;
  for (const llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    if (!IsSimplified(function)) return false;
    vectorized = vectorized || HasVectorizedLoop(function);
  }
  // Level 1 simplifies too, but it does not vectorise.
  const auto tvm_level = TvmOptLevel(module);
  return tvm_level ? *tvm_level >= 2 : vectorized;
}

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  const auto level = static_cast<llvm::OptimizationLevel>(machine.getOptLevel());
  // As clang does.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopInterleaving = tuning.LoopVectorization =
      tuning.SLPVectorization = level >= llvm::OptimizationLevel::O2;

  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation skip_optnone(/*DebugLogging=*/false);
  skip_optnone.registerCallbacks(callbacks);
  callbacks.registerAfterPassCallback([](auto&&...) { ForkBarrier::Yield(); });

  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  AddLoweringPasses(module, builder);
  builder.buildPerModuleDefaultPipeline(level).run(module, modules);
}

}  // namespace orclink_llvm
