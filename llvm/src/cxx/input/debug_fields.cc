#include "cxx/input/debug_fields.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstIterator.h>

#include <utility>

namespace orclink_llvm {
namespace {

using llvm::Metadata;

bool IsAbsentOrListOf(const Metadata* field, bool (*is_item)(const Metadata*)) {
  const auto* list = llvm::dyn_cast_or_null<llvm::MDTuple>(field);
  return !field || (list && llvm::all_of(list->operands(), is_item));
}

bool IsAnnotation(const Metadata* item) {
  const auto* pair = llvm::dyn_cast_or_null<llvm::MDTuple>(item);
  return pair && pair->getNumOperands() == 2 &&
         llvm::isa_and_nonnull<llvm::MDString>(pair->getOperand(0));
}

bool IsTemplateParameter(const Metadata* item) {
  return llvm::isa_and_nonnull<llvm::DITemplateParameter>(item);
}

// The getters cast without a look, so each "string" may be any node.
bool HasMalformedString(const llvm::MDNode& node) {
  const auto any = [](std::initializer_list<const Metadata*> strings) {
    return llvm::any_of(
        strings, [](const Metadata* text) { return text && !llvm::isa<llvm::MDString>(text); });
  };
  return llvm::TypeSwitch<const llvm::MDNode*, bool>(&node)
      .Case([&](const llvm::DICompileUnit* unit) {
        return any({unit->getRawProducer(), unit->getRawFlags(), unit->getRawSplitDebugFilename(),
                    unit->getRawSysRoot(), unit->getRawSDK()});
      })
      .Case([&](const llvm::DIFile* file) {
        return llvm::any_of(file->operands(), [&](const Metadata* text) { return any({text}); });
      })
      .Case([&](const llvm::DICompositeType* type) {
        return any({type->getRawName(), type->getRawIdentifier()});
      })
      .Case([&](const llvm::DISubprogram* function) {
        return any({function->getRawName(), function->getRawLinkageName(),
                    function->getRawTargetFuncName()});
      })
      .Case([&](const llvm::DIGlobalVariable* variable) {
        return any({variable->getRawName(), variable->getRawLinkageName()});
      })
      .Case([&](const llvm::DIMacro* macro) {
        return any({macro->getRawName(), macro->getRawValue()});
      })
      .Case<llvm::DICommonBlock, llvm::DIEnumerator, llvm::DIImportedEntity, llvm::DILabel,
            llvm::DIModule, llvm::DINamespace, llvm::DITemplateParameter, llvm::DIType,
            llvm::DIVariable>([&](const auto* named) { return any({named->getRawName()}); })
      .Default(false);
}

// LLVM uses these fields without a look at their kinds. Most are usually null, so that one flipped
// bit fills them.
const char* MalformedField(const llvm::MDNode& node) {
  if (HasMalformedString(node)) return "name";
  const Metadata* annotations =
      llvm::TypeSwitch<const llvm::MDNode*, const Metadata*>(&node)
          .Case<llvm::DICompositeType, llvm::DIDerivedType, llvm::DIGlobalVariable,
                llvm::DILocalVariable, llvm::DISubprogram>(
              [](const auto* described) { return described->getRawAnnotations(); })
          .Default(nullptr);
  if (!IsAbsentOrListOf(annotations, IsAnnotation)) return "annotations";
  const auto* variable = llvm::dyn_cast<llvm::DIGlobalVariable>(&node);
  if (variable && !IsAbsentOrListOf(variable->getRawTemplateParams(), IsTemplateParameter)) {
    return "templateParams";
  }
  const auto* location = llvm::dyn_cast<llvm::DIGlobalVariableExpression>(&node);
  if (location && !llvm::isa_and_nonnull<llvm::DIExpression>(location->getRawExpression())) {
    return "expr";
  }
  const auto* derived = llvm::dyn_cast<llvm::DIDerivedType>(&node);
  if (derived && derived->getTag() == llvm::dwarf::DW_TAG_ptr_to_member_type &&
      !llvm::isa_and_nonnull<llvm::DIType>(derived->getExtraData())) {
    return "extraData";
  }
  const auto* type = llvm::dyn_cast<llvm::DICompositeType>(&node);
  const Metadata* specification = type ? type->getRawSpecification() : nullptr;
  return specification && !llvm::isa<llvm::DIType>(specification) ? "specification" : nullptr;
}

llvm::SetVector<const llvm::MDNode*> DebugNodes(const llvm::Module& module) {
  llvm::SetVector<const llvm::MDNode*> nodes;
  const auto add = [&](const Metadata* metadata) {
    if (const auto* node = llvm::dyn_cast_or_null<llvm::MDNode>(metadata)) nodes.insert(node);
  };
  llvm::for_each(module.debug_compile_units(), add);
  for (const llvm::GlobalObject& object : module.global_objects()) {
    llvm::SmallVector<llvm::MDNode*> attached;
    object.getMetadata(llvm::LLVMContext::MD_dbg, attached);
    llvm::for_each(attached, add);
  }
  const Metadata* previous = nullptr;
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      // Locations are most of the nodes, and have no field to check. Most repeat the last scope.
      if (const llvm::MDNode* location = instruction.getDebugLoc().getAsMDNode()) {
        for (const Metadata* scope : location->operands()) {
          if (std::exchange(previous, scope) != scope) add(scope);
        }
      }
      for (const auto& record : llvm::filterDbgVars(instruction.getDbgRecordRange())) {
        add(record.get().getRawVariable());
      }
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {  // It grows meanwhile.
    llvm::for_each(nodes[index]->operands(), add);
  }
  return nodes;
}

}  // namespace

const char* FindMalformedDebugField(const llvm::Module& module) {
  for (const llvm::MDNode* node : DebugNodes(module)) {
    if (const char* field = MalformedField(*node)) return field;
  }
  return nullptr;
}

}  // namespace orclink_llvm
