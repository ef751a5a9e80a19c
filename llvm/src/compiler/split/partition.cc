#include "compiler/split/partition.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <array>
#include <optional>

namespace orclink_llvm {
namespace {

// The mean size of a part, in IR instructions. Each part costs about as much as 100 more.
constexpr size_t kPartSize = 1500;
// A private helper stays with its only caller up to this size.
constexpr size_t kLargestCluster = 3 * kPartSize;

// Whether assembly may define a label or a macro, which the rest of the module could use.
bool MayDefineNames(llvm::StringRef assembly) {
  static constexpr auto kHarmless = std::to_array<llvm::StringRef>(
      {".align", ".att_syntax", ".balign", ".byte", ".inst", ".intel_syntax", ".p2align"});
  llvm::SmallVector<llvm::StringRef> statements;
  llvm::SplitString(assembly, statements, "\n;");
  return llvm::any_of(statements, [](llvm::StringRef statement) {
    const llvm::StringRef word = llvm::getToken(statement).first;
    if (word.starts_with('.')) return !llvm::is_contained(kHarmless, word);
    return statement.contains('=') || (word.contains(':') && !llvm::isDigit(word.front()));
  });
}

bool MustStayWhole(const llvm::Module& module) {
  if (!module.getTargetTriple().isOSBinFormatELF() || module.hasModuleInlineAsm()) {
    return true;
  }
  for (const llvm::Function& function : module) {
    // A collector's tables describe a whole object, and the address of a label has no symbol.
    if (function.hasGC()) return true;
    for (const llvm::BasicBlock& block : function) {
      if (block.hasAddressTaken()) return true;
      for (const llvm::Instruction& instruction : block) {
        const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
        if (call && call->isInlineAsm() &&
            MayDefineNames(llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString())) {
          return true;
        }
      }
    }
  }
  return false;
}

// Sets of definitions that go into the same part. A set is known by its first member's number.
class Clusters {
 public:
  static constexpr size_t kData = 0;

  explicit Clusters(const Definitions& definitions) : nodes_(1) {
    for (const llvm::GlobalValue* value : definitions) {
      const auto* function = llvm::dyn_cast<llvm::Function>(value);
      numbers_[value] = nodes_.size();
      nodes_.push_back({nodes_.size(), function ? function->getInstructionCount() : 0});
    }
  }

  // What the module does not define counts as data.
  size_t Of(const llvm::Value* value) {
    size_t node = numbers_.lookup(value);
    while (nodes_[node].parent != node) node = nodes_[node].parent = Grandparent(node);
    return node;
  }

  [[nodiscard]] size_t Size(size_t cluster) const { return nodes_[cluster].instructions; }

  void Join(size_t one, size_t other) {
    if (one == other) return;
    const auto [first, last] = std::minmax(one, other);
    nodes_[last].parent = first;
    nodes_[first].instructions += nodes_[last].instructions;
  }

  // The only other cluster whose code uses `value`, if there is just one.
  std::optional<size_t> SoleUser(const llvm::GlobalValue& value) {
    std::optional<size_t> found;
    llvm::SmallVector<const llvm::User*> pending(value.users());
    llvm::SmallPtrSet<const llvm::User*, 8> seen;
    while (!pending.empty()) {
      const llvm::User* user = pending.pop_back_val();
      if (const auto* instruction = llvm::dyn_cast<llvm::Instruction>(user)) {
        const size_t cluster = Of(instruction->getFunction());
        if (cluster == Of(&value)) continue;
        if (found && *found != cluster) return std::nullopt;
        found = cluster;
      } else if (!llvm::isa<llvm::GlobalValue>(user) && seen.insert(user).second) {
        llvm::append_range(pending, user->users());
      }
    }
    return found;
  }

 private:
  struct Node {
    size_t parent = 0;
    size_t instructions = 0;
  };

  [[nodiscard]] size_t Grandparent(size_t node) const { return nodes_[nodes_[node].parent].parent; }

  llvm::DenseMap<const llvm::Value*, size_t> numbers_;
  std::vector<Node> nodes_;
};

// Joins what only one object file can relate.
void JoinInseparable(const Definitions& definitions, Clusters& clusters) {
  const auto join = [&](const llvm::Value* one, const llvm::Value* other) {
    clusters.Join(clusters.Of(one), clusters.Of(other));
  };
  llvm::DenseMap<const llvm::Comdat*, const llvm::GlobalValue*> first_member;
  for (const llvm::GlobalValue* value : definitions) {
    if (const llvm::Comdat* comdat = value->getComdat()) {
      join(value, first_member.try_emplace(comdat, value).first->second);
    }
    if (const auto* alias = llvm::dyn_cast<llvm::GlobalAlias>(value)) {
      join(value, alias->getAliaseeObject());
    } else if (const auto* ifunc = llvm::dyn_cast<llvm::GlobalIFunc>(value)) {
      join(value, ifunc->getResolverFunction());
    } else if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value)) {
      // A named section is often walked as an array, so its variables keep their order.
      if (variable->hasSection()) clusters.Join(clusters.Of(value), Clusters::kData);
      // A constructor is dropped unless the symbol that it is keyed to is defined beside it.
      if (value->getName() != "llvm.global_ctors" && value->getName() != "llvm.global_dtors") {
        continue;
      }
      for (const llvm::Value* entry : variable->getInitializer()->operand_values()) {
        const llvm::Constant* key = llvm::cast<llvm::Constant>(entry)->getAggregateElement(2);
        clusters.Join(clusters.Of(key->stripPointerCasts()), Clusters::kData);
      }
    }
  }
}

// Joins a kernel and its private helpers, so that a change to it touches one part. A debugger
// finds a function's static variable only in the function's own unit, so that joins too.
void JoinWithSoleUsers(const Definitions& definitions, Clusters& clusters) {
  for (const llvm::GlobalValue* value : definitions) {
    const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value);
    const bool is_helper = llvm::isa<llvm::Function>(value) && value->hasLocalLinkage();
    const bool is_described = variable && variable->hasMetadata(llvm::LLVMContext::MD_dbg);
    const size_t own = clusters.Of(value);
    if (own == Clusters::kData || !(is_helper || is_described)) continue;
    const auto user = clusters.SoleUser(*value);
    if (user &&
        (clusters.Size(own) == 0 || clusters.Size(own) + clusters.Size(*user) <= kLargestCluster)) {
      clusters.Join(own, *user);
    }
  }
}

}  // namespace

Partition PartitionModule(llvm::Module& module) {
  if (module.getInstructionCount() < 2 * kPartSize || MustStayWhole(module)) return {};
  Definitions definitions;
  for (llvm::GlobalValue& value : module.global_values()) {
    if (!value.isDeclarationForLinker()) definitions.push_back(&value);
  }
  Clusters clusters(definitions);
  JoinInseparable(definitions, clusters);
  JoinWithSoleUsers(definitions, clusters);

  // Filling each part up to a size would move every later bound when one function grows. Instead,
  // a cluster's own name and size decide whether it ends a part, with a chance of size / kPartSize.
  Partition partition;
  llvm::DenseMap<size_t, size_t> part_of_cluster;
  bool part_has_ended = true;
  for (llvm::GlobalValue* value : definitions) {
    const size_t cluster = clusters.Of(value);
    const size_t size = clusters.Size(cluster);
    if (cluster == Clusters::kData || size == 0) {
      partition.data.push_back(value);
      continue;
    }
    if (!part_of_cluster.contains(cluster)) {
      if (part_has_ended) partition.code.emplace_back();
      part_of_cluster[cluster] = partition.code.size() - 1;
      partition.code.back().instructions += size;
      part_has_ended = llvm::xxh3_64bits(value->getName()) % kPartSize < size;
    }
    partition.code[part_of_cluster[cluster]].definitions.push_back(value);
  }
  return partition;
}

}  // namespace orclink_llvm
