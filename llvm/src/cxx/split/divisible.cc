#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Module.h>

#include <array>

#include "compiler/layer.h"

namespace orclink_llvm {
namespace {

// Each part would repeat the types that it uses, and a debugger looks for a static variable in the
// unit of its function. Line tables have neither, and TVM's types are a few scalars.
bool DescribesTypesOrVariables(const llvm::DICompileUnit* unit) {
  return (unit->getEmissionKind() == llvm::DICompileUnit::FullDebug &&
          unit->getProducer() != "TVM") ||
         !unit->getGlobalVariables().empty() || !unit->getEnumTypes().empty() ||
         !unit->getRetainedTypes().empty() || !unit->getImportedEntities().empty() ||
         !unit->getMacros().empty();
}

// A collector's maps have one header for the object. The other tables point to sections by number.
bool NeedsObjectWideTable(const llvm::Function& function) {
  if (function.isIntrinsic()) {
    const llvm::StringRef name = function.getName();
    return name.starts_with("llvm.experimental.stackmap") ||
           name.starts_with("llvm.experimental.patchpoint") ||
           name.starts_with("llvm.experimental.gc.") ||
           name.starts_with("llvm.experimental.deoptimize") || name == "llvm.localescape" ||
           name == "llvm.pseudoprobe";
  }
  return function.hasGC() || function.hasMetadata(llvm::LLVMContext::MD_kcfi_type) ||
         llvm::any_of(std::initializer_list<llvm::StringRef>{"patchable-function-entry",
                                                             "patchable-function-prefix",
                                                             "function-instrument",
                                                             "xray-instruction-threshold"},
                      [&](llvm::StringRef name) { return function.hasFnAttribute(name); });
}

// A relocation can count from its own place, but only the assembler can subtract any other symbol.
bool SubtractsOtherSymbol(const llvm::GlobalObject& object) {
  llvm::SmallVector<const llvm::Value*> pending(object.operand_values());
  llvm::SmallPtrSet<const llvm::Value*, 16> seen;
  while (!pending.empty()) {
    const auto* constant = llvm::dyn_cast_or_null<llvm::Constant>(pending.pop_back_val());
    if (!constant || llvm::isa<llvm::GlobalValue, llvm::ConstantData>(constant) ||
        !seen.insert(constant).second) {
      continue;
    }
    const auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(constant);
    if (expression && expression->getOpcode() == llvm::Instruction::Sub) {
      const llvm::Value* base = expression->getOperand(1);
      while (const auto* step = llvm::dyn_cast<llvm::ConstantExpr>(base))
        base = step->getOperand(0);
      if (base != &object && !llvm::isa<llvm::ConstantInt>(base)) return true;
    }
    llvm::append_range(pending, constant->operand_values());
  }
  return false;
}

// Whether the assembly may define a label or a macro, which the rest of the module could use.
bool MayDefineNames(std::string_view assembly) {
  static constexpr auto kHarmless = std::to_array<llvm::StringRef>(
      {".align", ".att_syntax", ".balign", ".byte", ".inst", ".intel_syntax", ".p2align"});
  llvm::SmallVector<llvm::StringRef> statements;
  llvm::SplitString(assembly, statements, "\n\r;");
  return llvm::any_of(statements, [](llvm::StringRef statement) {
    // A label that is a number is found only from nearby.
    const auto [word, rest] = llvm::getToken(statement.ltrim("0123456789: \t"));
    if (word.starts_with('.')) return !llvm::is_contained(kHarmless, word);
    return statement.contains('=') || word.contains(':') || rest.ltrim().starts_with(':');
  });
}

// Whether the instruction feeds an object-wide table, or is assembly that may define a name.
bool NeedsWholeObject(const llvm::Instruction& instruction) {
  if (instruction.hasMetadata(llvm::LLVMContext::MD_pcsections)) return true;
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (!call) return false;
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
  return call->getOperandBundle(llvm::LLVMContext::OB_deopt) ||
         (assembly && MayDefineNames(assembly->getAsmString()));
}

}  // namespace

bool layer::IsDivisible(LLVMModuleRef ir) {
  const llvm::Module& module = *llvm::unwrap(ir);
  if (llvm::any_of(module.debug_compile_units(), DescribesTypesOrVariables)) return false;
  // The merger writes no extended section numbers. A group is up to six sections.
  size_t most_sections = 0;
  for (const llvm::GlobalObject& object : module.global_objects()) {
    most_sections += object.hasComdat() || object.hasSection() ? 6 : 0;
    if (object.hasMetadata(llvm::LLVMContext::MD_associated) ||
        object.hasMetadata(llvm::LLVMContext::MD_pcsections) || SubtractsOtherSymbol(object)) {
      return false;
    }
  }
  const auto needs_whole_object = [](const llvm::Function& function) {
    return llvm::any_of(function, [](const llvm::BasicBlock& block) {
      return block.hasAddressTaken() || llvm::any_of(block, NeedsWholeObject);
    });
  };
  return most_sections < llvm::ELF::SHN_LORESERVE && !module.hasModuleInlineAsm() &&
         llvm::none_of(module, NeedsObjectWideTable) && llvm::none_of(module, needs_whole_object);
}

}  // namespace orclink_llvm
