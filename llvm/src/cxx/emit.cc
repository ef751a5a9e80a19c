// Unlike the C API's, this code generator can be stopped between functions, takes a pass of our
// own, and can serve several modules.
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>

#include <iterator>
#include <memory>
#include <stdexcept>
#include <utility>

#include "compiler/fork_barrier.h"
#include "compiler/layer.h"
#include "compiler/threads.h"
#include "cxx/tvm/row_loops.h"
#include "cxx/wrapping.h"

namespace orclink_llvm {
namespace {

// Runs after each function has been emitted. It lets a waiting `fork` go ahead, and empties the
// functions that remain if the compile has been stopped.
class BetweenFunctions final : public llvm::FunctionPass {
 public:
  static inline char ID = 0;

  BetweenFunctions() : FunctionPass(ID) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override { usage.setPreservesAll(); }

  bool runOnFunction(llvm::Function& function) override {
    ForkBarrier::Yield();
    if (!IsStopped()) return false;
    const auto end = function.getParent()->end();
    for (auto later = std::next(function.getIterator()); later != end; ++later) later->deleteBody();
    return true;
  }
};

// Keeps out directives that only this LLVM's assembler knows, such as .prefalign. The option
// DisableIntegratedAS does that too, but it leaves inline assembly unchecked.
void UsePortableDirectives(llvm::TargetMachine& machine) {
  auto& syntax = const_cast<llvm::MCAsmInfo&>(machine.getMCAsmInfo());
  syntax.setUseIntegratedAssembler(false);
  syntax.setParseInlineAsmUsingAsmParser(true);
}

bool LeavesStateInPasses(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  // The printer keeps a counter for inline assembly, and the records of stack maps.
  return call && (call->isInlineAsm() ||
                  call->getCalledOperand()->getName().starts_with("llvm.experimental."));
}

// Whether to share passes with other modules. LLVM allows it, and `llc -compile-twice` checks it,
// but some passes keep state. So this admits only plain code, for the target on which the tests
// compare the bytes, and only where the saving shows: a large module would also leave large
// buffers.
bool SharesPasses(const llvm::Module& module) {
  constexpr unsigned kMostInstructions = 1000;
  const llvm::Triple& triple = module.getTargetTriple();
  const auto is_plain_metadata = [](const llvm::NamedMDNode& node) {
    return node.getName() == "llvm.module.flags" || node.getName() == "llvm.ident";
  };
  const auto is_plain_function = [](const llvm::Function& function) {
    return !function.hasGC() && !function.hasPersonalityFn() &&
           llvm::none_of(llvm::instructions(function), LeavesStateInPasses);
  };
  return triple.isX86_64() && triple.isOSBinFormatELF() && !module.hasModuleInlineAsm() &&
         llvm::all_of(module.named_metadata(), is_plain_metadata) &&
         module.getInstructionCount() <= kMostInstructions &&
         llvm::all_of(module, is_plain_function);
}

class CodePasses final : public KeptPasses, private llvm::legacy::PassManagerBase {
 public:
  CodePasses(llvm::TargetMachine& machine, LLVMCodeGenFileType output, bool is_for_tvm)
      : exempts_rows_(is_for_tvm && machine.getTargetTriple().isX86_64()) {
    passes_.add(assumptions_);
    passes_.add(new llvm::TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
    const auto type = output == LLVMObjectFile ? llvm::CodeGenFileType::ObjectFile
                                               : llvm::CodeGenFileType::AssemblyFile;
    if (machine.addPassesToEmitFile(*this, stream_, nullptr, type)) {
      throw std::runtime_error("this LLVM cannot emit that kind of file");
    }
    passes_.add(new BetweenFunctions);
  }

  std::string Run(llvm::Module& module) {
    passes_.run(module);
    // The cache watches the module's functions, and may be another thread's when they are freed.
    assumptions_->releaseMemory();
    return std::string(std::exchange(code_, {}));
  }

 private:
  void add(llvm::Pass* pass) override {
    if (exempts_rows_ && pass->getPassName() == "Loop Strength Reduction") {
      passes_.add(CreateRowLoopExemption());
    }
    passes_.add(pass);
  }

  bool exempts_rows_;
  llvm::SmallString<0> code_;
  llvm::raw_svector_ostream stream_{code_};
  llvm::legacy::PassManager passes_;
  llvm::AssumptionCacheTracker* assumptions_ = new llvm::AssumptionCacheTracker;  // In `passes_`.
};

}  // namespace

void layer::TuneMachine(LLVMTargetMachineRef machine, LLVMModuleRef module,
                        LLVMCodeGenFileType output) {
  llvm::TargetOptions& options = Unwrap(machine).Options;
  options.UseInitArray = true;
  // TVM always fuses a multiply with an add, and its IR does not say so.
  if (IsFromTvm(module)) options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  // GNU as rejects a separate directory in .file before DWARF 5, and TVM's is 4.
  options.MCOptions.MCUseDwarfDirectory = llvm::MCTargetOptions::DisableDwarfDirectory;
  if (const auto threshold = llvm::unwrap(module)->getLargeDataThreshold()) {
    Unwrap(machine).setLargeDataThreshold(*threshold);
  }
  if (output == LLVMAssemblyFile) UsePortableDirectives(Unwrap(machine));
}

std::string layer::Emit(LLVMModuleRef module, Machine& machine, LLVMCodeGenFileType output) {
  const bool shares = SharesPasses(*llvm::unwrap(module));
  std::unique_ptr<KeptPasses> passes = shares ? std::move(machine.passes()) : nullptr;
  if (!passes) passes = std::make_unique<CodePasses>(Unwrap(*machine), output, IsFromTvm(module));
  std::string code = static_cast<CodePasses&>(*passes).Run(*llvm::unwrap(module));
  if (shares) machine.passes() = std::move(passes);
  return code;
}

}  // namespace orclink_llvm
