// What a function needs is read from its object's undefined symbols. The IR would not show the
// calls that the code generator adds, such as those of TVM's own conversions to half floats.
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

#include <utility>

#include "compiler/layer.h"
#include "compiler/object_symbols.h"
#include "cxx/split/compile_parts.h"

namespace orclink_llvm {
namespace {

// The functions that the cluster's object is sure to call: no pass removes a call of a `noinline`
// function from `optnone` code.
std::vector<const llvm::Function*> CertainCallees(const Partition::Part& cluster) {
  std::vector<const llvm::Function*> callees;
  for (const llvm::GlobalValue* value : cluster.definitions) {
    const auto* function = llvm::dyn_cast<llvm::Function>(value);
    if (!function || !function->hasOptNone()) continue;
    for (const llvm::Instruction& instruction : llvm::instructions(*function)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call && call->getCalledFunction() && call->isNoInline()) {
        callees.push_back(call->getCalledFunction());
      }
    }
  }
  return callees;
}

class LazyCompiler final : public layer::LazyParts {
 public:
  LazyCompiler(std::unique_ptr<ParsedIr> ir, const layer::PartSettings& settings,
               std::vector<bool> compiled);

  std::vector<std::string> Compile(const std::optional<std::string>& symbol) override;

  // A flag for each cluster, and a last one for the data.
  [[nodiscard]] const std::vector<bool>& compiled() const override { return compiled_; }

 private:
  // Adds the cluster to `wanted`, unless it has been compiled.
  void Want(size_t cluster, Partition& wanted);
  void WantSymbol(llvm::StringRef symbol, Partition& wanted);

  const bool runs_passes_;
  Partition clusters_;
  llvm::StringMap<size_t> cluster_of_symbol_;  // By the name in C.
  std::vector<bool> compiled_;
  PartCompiler parts_;
};

LazyCompiler::LazyCompiler(std::unique_ptr<ParsedIr> ir, const layer::PartSettings& settings,
                           std::vector<bool> compiled)
    : runs_passes_(settings.steps.runs_passes),
      clusters_(FindClusters(*llvm::unwrap(ir->module))),
      compiled_(std::move(compiled)),
      parts_(std::move(ir), settings) {
  compiled_.resize(clusters_.code.size() + 1);
  for (const auto& [index, cluster] : llvm::enumerate(clusters_.code)) {
    for (const llvm::GlobalValue* value : cluster.definitions) {
      cluster_of_symbol_[NameInC(MangledName(*value))] = index;
    }
  }
}

void LazyCompiler::Want(size_t cluster, Partition& wanted) {
  if (compiled_[cluster]) return;
  compiled_[cluster] = true;
  if (cluster < clusters_.code.size()) {
    wanted.code.push_back(clusters_.code[cluster]);
  } else {
    wanted.data = clusters_.data;
  }
}

void LazyCompiler::WantSymbol(llvm::StringRef symbol, Partition& wanted) {
  const auto found = cluster_of_symbol_.find(symbol);
  if (found != cluster_of_symbol_.end()) Want(found->second, wanted);
}

std::vector<std::string> LazyCompiler::Compile(const std::optional<std::string>& symbol) {
  Partition wanted;
  Want(clusters_.code.size(), wanted);
  if (symbol) {
    WantSymbol(*symbol, wanted);
  } else {
    // Any other is compiled only if it is still called after inlining, as in a whole module.
    for (const auto& [index, cluster] : llvm::enumerate(clusters_.code)) {
      if (!llvm::all_of(cluster.definitions,
                        [](const auto* value) { return value->isDiscardableIfUnused(); }))
        Want(index, wanted);
    }
  }
  std::vector<std::string> objects;
  while (!wanted.code.empty() || !wanted.data.definitions.empty()) {
    // So one of TVM's wrappers compiles at the same time as its kernel. The list grows meanwhile.
    for (size_t index = 0; index < wanted.code.size(); ++index) {
      for (const llvm::Function* callee : CertainCallees(wanted.code[index])) {
        WantSymbol(NameInC(MangledName(*callee)), wanted);
      }
    }
    const Partition parts = GroupClusters(std::exchange(wanted, {}), runs_passes_);
    for (std::string& object : parts_.Compile(parts, PartCompiler::Extent::kSomeParts)) {
      for (const std::string& needed : ListUndefinedSymbols(object)) WantSymbol(needed, wanted);
      objects.push_back(std::move(object));
    }
  }
  return objects;
}

}  // namespace

std::unique_ptr<layer::LazyParts> layer::DivideLazily(std::unique_ptr<ParsedIr> ir,
                                                      const PartSettings& settings,
                                                      const std::vector<bool>& compiled) {
  GiveLocalsUniqueNames(*llvm::unwrap(ir->module));
  return std::make_unique<LazyCompiler>(std::move(ir), settings, compiled);
}

}  // namespace orclink_llvm
