#include "compiler/split/extract.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Mangler.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

namespace orclink_llvm {
namespace {

std::string MangledName(const llvm::GlobalValue& value) {
  llvm::SmallString<64> name;
  llvm::Mangler().getNameWithPrefix(name, &value, /*CannotUsePrivateLabel=*/false);
  return std::string(name);
}

// TVM names the alias type of a buffer after an address in its own heap. Code generation only asks
// whether two types in one function are the same, so a number serves as well.
class AliasTypeRenamer {
 public:
  explicit AliasTypeRenamer(llvm::LLVMContext& context) : context_(context) {}

  llvm::Metadata* Rename(llvm::Metadata* original) {
    const auto [known, is_new] = renamed_.try_emplace(original, original);
    if (!is_new) return known->second;
    llvm::Metadata* result = original;
    const auto* name = llvm::dyn_cast_or_null<llvm::MDString>(original);
    const auto* node = llvm::dyn_cast_or_null<llvm::MDTuple>(original);
    if (name && name->getString().starts_with("0x")) {
      result = llvm::MDString::get(context_, "0x" + std::to_string(renamed_.size()));
    } else if (node && node->isUniqued()) {
      llvm::SmallVector<llvm::Metadata*> operands;
      for (llvm::Metadata* operand : node->operands()) operands.push_back(Rename(operand));
      result = llvm::MDTuple::get(context_, operands);
    }
    return renamed_[original] = result;
  }

 private:
  llvm::LLVMContext& context_;
  llvm::DenseMap<llvm::Metadata*, llvm::Metadata*> renamed_;
};

// Removes what differs between two runs of a producer and has no effect on the code, so that the
// function's part is found in the cache.
void StabilizeMetadata(llvm::Function& function) {
  // An offset in the source file, which any edit above it changes.
  const unsigned srcloc = function.getContext().getMDKindID("srcloc");
  AliasTypeRenamer types(function.getContext());
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    instruction.setMetadata(srcloc, nullptr);
    if (llvm::MDNode* tag = instruction.getMetadata(llvm::LLVMContext::MD_tbaa)) {
      instruction.setMetadata(llvm::LLVMContext::MD_tbaa,
                              llvm::cast<llvm::MDNode>(types.Rename(tag)));
    }
  }
}

}  // namespace

// Fills one part. What its definitions refer to is declared in it on first use.
class Extractor::Mover final : public llvm::ValueMaterializer {
 public:
  explicit Mover(Part& part) : part_(part), module_(*part.module) {}

  [[nodiscard]] llvm::Module& module() const { return module_; }

  void Move(const Definitions& definitions) {
    for (llvm::GlobalValue* value : definitions) copies_[value] = CreateDefinition(*value);
    for (llvm::GlobalValue* value : definitions) MoveBody(*value, *CopyOf(*value));
    // Not in `materialize`, since the mapper cannot be entered again from there.
    while (!described_.empty()) mapper_.remapGlobalObjectMetadata(*described_.pop_back_val());
  }

  llvm::GlobalValue* CopyOf(const llvm::GlobalValue& value) {
    return llvm::cast<llvm::GlobalValue>(mapper_.mapValue(value));
  }

  template <typename Node>
  Node* Map(const Node* node) {
    return node ? llvm::cast<Node>(mapper_.mapMDNode(*node)) : nullptr;
  }

  [[nodiscard]] bool HasMapped(const llvm::MDNode* node) const {
    return copies_.getMappedMD(node).has_value();
  }

 private:
  llvm::Value* materialize(llvm::Value* used) override {
    const auto* value = llvm::dyn_cast<llvm::GlobalValue>(used);
    if (!value) return nullptr;
    llvm::GlobalObject* copy = CreateObject(*value);
    if (auto* function = llvm::dyn_cast<llvm::Function>(copy)) {
      function->setPersonalityFn(nullptr);
      function->setPrefixData(nullptr);
      function->setPrologueData(nullptr);
      const auto* original = llvm::dyn_cast<llvm::Function>(value);
      if (original && original->getSubprogram() && !original->getSubprogram()->isDefinition()) {
        function->setSubprogram(original->getSubprogram());
        described_.push_back(function);
      }
    }
    if (value->hasExternalWeakLinkage()) copy->setLinkage(value->getLinkage());
    SetName(*value, *copy);
    // A shared library cannot reach a default-visibility symbol of another object directly.
    copy->setDSOLocal(copy->isImplicitDSOLocal());
    return copy;
  }

  // An external function or variable with no body.
  llvm::GlobalObject* CreateObject(const llvm::GlobalValue& value) {
    constexpr auto kExternal = llvm::GlobalValue::ExternalLinkage;
    llvm::GlobalObject* object = nullptr;
    if (auto* type = llvm::dyn_cast<llvm::FunctionType>(value.getValueType())) {
      auto* copy = llvm::Function::Create(type, kExternal, value.getAddressSpace(), "", &module_);
      if (const auto* function = llvm::dyn_cast<llvm::Function>(&value)) {
        copy->copyAttributesFrom(function);
      }
      object = copy;
    } else {
      auto* copy = new llvm::GlobalVariable(module_, value.getValueType(), /*isConstant=*/false,
                                            kExternal, nullptr, "", nullptr,
                                            value.getThreadLocalMode(), value.getAddressSpace());
      if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&value)) {
        copy->copyAttributesFrom(variable);
        copy->setConstant(variable->isConstant());
      }
      object = copy;
    }
    object->setVisibility(value.getVisibility());
    return object;
  }

  llvm::GlobalValue* CreateDefinition(const llvm::GlobalValue& value) {
    constexpr auto kExternal = llvm::GlobalValue::ExternalLinkage;
    llvm::GlobalValue* copy = nullptr;
    if (const auto* alias = llvm::dyn_cast<llvm::GlobalAlias>(&value)) {
      auto* new_alias = llvm::GlobalAlias::create(value.getValueType(), value.getAddressSpace(),
                                                  kExternal, "", &module_);
      new_alias->copyAttributesFrom(alias);
      copy = new_alias;
    } else if (const auto* ifunc = llvm::dyn_cast<llvm::GlobalIFunc>(&value)) {
      auto* new_ifunc = llvm::GlobalIFunc::create(value.getValueType(), value.getAddressSpace(),
                                                  kExternal, "", nullptr, &module_);
      new_ifunc->copyAttributesFrom(ifunc);
      copy = new_ifunc;
    } else {
      llvm::GlobalObject* object = CreateObject(value);
      if (const llvm::Comdat* comdat = value.getComdat()) {
        object->setComdat(module_.getOrInsertComdat(comdat->getName()));
        object->getComdat()->setSelectionKind(comdat->getSelectionKind());
      }
      copy = object;
    }
    if (!value.hasLocalLinkage()) copy->setLinkage(value.getLinkage());
    SetName(value, *copy);
    return copy;
  }

  // Producers number private symbols, as in .str.12, and one more renumbers all that follow. So a
  // part numbers those that it uses by itself.
  void SetName(const llvm::GlobalValue& value, llvm::GlobalValue& copy) {
    if (value.hasLocalLinkage()) copy.setVisibility(llvm::GlobalValue::HiddenVisibility);
    if (!value.hasPrivateLinkage()) {
      copy.setName(value.getName());
      return;
    }
    copy.setName("orclink_llvm.private." + llvm::Twine(part_.renames.size()));
    part_.renames[copy.getName()] = MangledName(value);
  }

  void MoveBody(llvm::GlobalValue& from, llvm::GlobalValue& to) {
    if (auto* function = llvm::dyn_cast<llvm::Function>(&from)) {
      auto& copy = llvm::cast<llvm::Function>(to);
      copy.copyMetadata(function, /*Offset=*/0);
      copy.stealArgumentListFrom(*function);
      copy.splice(copy.end(), function);
      StabilizeMetadata(copy);
      mapper_.remapFunction(copy);
    } else if (auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&from)) {
      auto& copy = llvm::cast<llvm::GlobalVariable>(to);
      copy.copyMetadata(variable, /*Offset=*/0);
      copy.setInitializer(mapper_.mapConstant(*variable->getInitializer()));
      mapper_.remapGlobalObjectMetadata(copy);
    } else {
      to.setOperand(0, mapper_.mapValue(*from.getOperand(0)));  // The aliasee or the resolver.
    }
  }

  Part& part_;
  llvm::Module& module_;
  llvm::ValueToValueMapTy copies_;
  llvm::ValueMapper mapper_{copies_, llvm::RF_IgnoreMissingLocals | llvm::RF_DoNotRemapAtoms,
                            nullptr, this};
  llvm::SmallVector<llvm::Function*> described_;  // Declarations with debug information to map.
};

Extractor::Extractor(llvm::Module& source) : source_(source) {
  for (llvm::GlobalValue& value : source.global_values()) {
    if (!value.hasName()) value.setName("__unnamed");
    if (value.hasLocalLinkage()) locals_.insert(MangledName(value));
  }
  llvm::SmallVector<llvm::GlobalValue*> used;
  llvm::collectUsedGlobalVariables(source, used, /*CompilerUsed=*/false);
  retained_.insert_range(used);

  for (llvm::DICompileUnit* unit : source.debug_compile_units()) {
    UnitLists lists{.unit = unit,
                    .enums = unit->getEnumTypes().get(),
                    .types = unit->getRetainedTypes().get(),
                    .imports = unit->getImportedEntities().get(),
                    .macros = unit->getMacros().get(),
                    .variables = {}};
    for (llvm::DIGlobalVariableExpression* variable : unit->getGlobalVariables()) {
      lists.variables.push_back(variable);
      undescribed_[variable] = units_.size();
    }
    // A debugger needs `using namespace` wherever it stops.
    llvm::SmallVector<llvm::Metadata*> namespaces;
    for (llvm::DIImportedEntity* import : unit->getImportedEntities()) {
      if (import->getTag() == llvm::dwarf::DW_TAG_imported_module) namespaces.push_back(import);
    }
    unit->replaceImportedEntities(llvm::MDTuple::get(source.getContext(), namespaces));
    unit->replaceEnumTypes(nullptr);
    unit->replaceRetainedTypes(nullptr);
    unit->replaceMacros(nullptr);
    unit->replaceGlobalVariables(nullptr);
    units_.push_back(std::move(lists));
  }
}

Extractor::Part Extractor::Take(const Definitions& definitions, bool is_last) {
  Part part;
  part.module = std::make_unique<llvm::Module>(source_.getName(), source_.getContext());
  llvm::Module& module = *part.module;
  module.setSourceFileName(source_.getSourceFileName());
  module.setTargetTriple(source_.getTargetTriple());
  module.setDataLayout(source_.getDataLayout());

  Mover mover(part);
  mover.Move(definitions);
  llvm::SmallVector<llvm::GlobalValue*> used;
  for (const llvm::GlobalValue* value : definitions) {
    if (retained_.contains(value)) used.push_back(mover.CopyOf(*value));
  }
  if (!is_last && !used.empty()) llvm::appendToUsed(module, used);

  for (const llvm::NamedMDNode& list : source_.named_metadata()) {
    const bool are_flags = &list == source_.getModuleFlagsMetadata();
    if (!are_flags && (!is_last || list.getName() == "llvm.dbg.cu")) continue;
    for (const llvm::MDNode* node : list.operands()) {
      // This flag is a hint for the order of sections, and it names functions of every part.
      if (are_flags && node->getOperand(1).equalsStr("CG Profile")) continue;
      module.getOrInsertNamedMetadata(list.getName())->addOperand(mover.Map(node));
    }
  }
  MoveDebugInfo(definitions, is_last, mover);
  return part;
}

// Each part gets its own copy of the compile units that it uses, which lists its own variables.
void Extractor::MoveDebugInfo(const Definitions& definitions, bool is_last, Mover& mover) {
  llvm::DenseMap<size_t, llvm::SmallVector<llvm::Metadata*>> variables;
  const auto describe = [&](const llvm::DIGlobalVariableExpression* variable) {
    if (const auto found = undescribed_.find(variable); found != undescribed_.end()) {
      variables[found->second].push_back(mover.Map(variable));
      undescribed_.erase(found);
    }
  };
  for (const llvm::GlobalValue* value : definitions) {
    llvm::SmallVector<llvm::DIGlobalVariableExpression*> attached;
    if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value)) {
      variable->getDebugInfo(attached);
    }
    llvm::for_each(attached, describe);
  }
  if (is_last) {
    for (const UnitLists& lists : units_) llvm::for_each(lists.variables, describe);
  }

  for (const auto& [index, lists] : llvm::enumerate(units_)) {
    if (!is_last && !variables.contains(index) && !mover.HasMapped(lists.unit)) continue;
    llvm::DICompileUnit* unit = mover.Map(lists.unit);
    mover.module().getOrInsertNamedMetadata("llvm.dbg.cu")->addOperand(unit);
    unit->replaceGlobalVariables(llvm::MDTuple::get(source_.getContext(), variables[index]));
    if (!is_last) continue;
    unit->replaceEnumTypes(mover.Map(lists.enums));
    unit->replaceRetainedTypes(mover.Map(lists.types));
    unit->replaceImportedEntities(mover.Map(lists.imports));
    unit->replaceMacros(mover.Map(lists.macros));
  }
}

}  // namespace orclink_llvm
