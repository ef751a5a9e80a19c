#include "compiler/codegen.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/MCAsmInfo.h>

#include <stdexcept>

#include "compiler/lowering.h"
#include "compiler/optimize.h"
#include "compiler/summary.h"
#include "compiler/target.h"

namespace orclink_llvm {
namespace {

// clang assumes an executable unless it is given -fPIC, and says so in the IR. Such code expects
// the data that it uses to be nearby, and its thread-locals to be in the program's own block.
void MakePositionIndependent(llvm::Module& module) {
  module.setModuleFlag(llvm::Module::Min, "PIC Level", uint32_t{llvm::PICLevel::BigPIC});
  module.setModuleFlag(llvm::Module::Max, "PIE Level", uint32_t{llvm::PIELevel::Default});
  for (llvm::GlobalValue& value : module.global_values()) {
    if (!value.isImplicitDSOLocal() && !value.canBenefitFromLocalAlias()) value.setDSOLocal(false);
    if (value.getThreadLocalMode() == llvm::GlobalValue::LocalExecTLSModel) {
      value.setThreadLocalMode(llvm::GlobalValue::GeneralDynamicTLSModel);
    }
  }
}

// The optimiser drops a linkonce definition that nothing in the module uses; a lookup is a use.
void KeepExports(llvm::Module& module) {
  for (llvm::GlobalValue& value : module.global_values()) {
    if (value.hasLinkOnceLinkage() && IsExport(value)) {
      value.setLinkage(llvm::GlobalValue::getWeakLinkage(value.hasLinkOnceODRLinkage()));
    }
  }
}

// Keeps out directives that only this LLVM's assembler knows, such as .prefalign. The option
// DisableIntegratedAS does that too, but it leaves inline assembly unchecked.
void UsePortableDirectives(llvm::TargetMachine& machine) {
  auto& syntax = const_cast<llvm::MCAsmInfo&>(machine.getMCAsmInfo());
  syntax.setUseIntegratedAssembler(false);
  syntax.setParseInlineAsmUsingAsmParser(true);
}

void RequireNoErrors(const ParsedIr& ir) {
  if (!ir.errors.empty()) throw std::runtime_error(llvm::StringRef(ir.errors).rtrim().str());
}

}  // namespace

void PrepareForCodegen(ParsedIr& ir, const Options& options) {
  llvm::Module& module = *ir.module;
  MakePositionIndependent(module);
  KeepExports(module);
  // What the producer did was for its own choice of CPU.
  if (options.cpu || !IsOptimized(module)) Optimize(module, *CreateMachine(module, options));
  RequireNoErrors(ir);
  RequireLowered(module);
}

std::string GenerateCode(ParsedIr& ir, const Options& options, llvm::CodeGenFileType type) {
  const auto machine = CreateMachine(*ir.module, options);
  if (type == llvm::CodeGenFileType::AssemblyFile) UsePortableDirectives(*machine);
  llvm::SmallString<0> output;
  {
    llvm::raw_svector_ostream stream(output);
    llvm::legacy::PassManager passes;
    passes.add(new llvm::TargetLibraryInfoWrapperPass(ir.module->getTargetTriple()));
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type)) {
      throw std::runtime_error("this LLVM cannot emit that kind of file");
    }
    passes.run(*ir.module);
  }
  RequireNoErrors(ir);
  return std::string(output);
}

}  // namespace orclink_llvm
