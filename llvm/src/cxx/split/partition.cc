#include "cxx/split/partition.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <optional>

#include "cxx/wrapping.h"

namespace orclink_llvm {
namespace {

// The mean size of a part, in IR instructions. Each part costs about as much as 100 more. Passes
// make an instruction cost several times as much, and level 0 a fraction.
constexpr size_t kPartSize = 1500;
constexpr size_t kUnoptimizedPartSize = 300;
constexpr size_t kOptnonePartSize = 4500;
// A private helper stays with its only caller up to this size.
constexpr size_t kLargestCluster = 3 * kPartSize;

// Sets of definitions that go into the same part. A set is known by its first member's number.
class Clusters {
 public:
  static constexpr size_t kData = 0;

  explicit Clusters(const Definitions& definitions) : nodes_(1) {
    for (const llvm::GlobalValue* value : definitions) {
      const auto* function = llvm::dyn_cast<llvm::Function>(value);
      numbers_[value] = nodes_.size();
      nodes_.push_back({.parent = nodes_.size(),
                        .instructions = function ? function->getInstructionCount() : 0,
                        .is_optnone = !function || function->hasOptNone()});
    }
  }

  // What the module does not define counts as data.
  size_t Of(const llvm::Value* value) {
    size_t node = numbers_.lookup(value);
    while (nodes_[node].parent != node) node = nodes_[node].parent = Grandparent(node);
    return node;
  }

  [[nodiscard]] size_t Size(size_t cluster) const { return nodes_[cluster].instructions; }

  [[nodiscard]] bool IsOptnone(size_t cluster) const { return nodes_[cluster].is_optnone; }

  void Join(size_t one, size_t other) {
    if (one == other) return;
    const auto [first, last] = std::minmax(one, other);
    nodes_[last].parent = first;
    nodes_[first].instructions += nodes_[last].instructions;
    nodes_[first].is_optnone &= nodes_[last].is_optnone;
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
    bool is_optnone = true;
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

// Joins a function and its private helpers, so that a change to it touches one part.
void JoinWithSoleUsers(const Definitions& definitions, Clusters& clusters) {
  for (const llvm::GlobalValue* value : definitions) {
    const size_t own = clusters.Of(value);
    if (own == Clusters::kData || !llvm::isa<llvm::Function>(value) || !value->hasLocalLinkage()) {
      continue;
    }
    const auto user = clusters.SoleUser(*value);
    if (user && clusters.IsOptnone(own) == clusters.IsOptnone(*user) &&
        clusters.Size(own) + clusters.Size(*user) <= kLargestCluster) {
      clusters.Join(own, *user);
    }
  }
}

}  // namespace

Partition FindClusters(llvm::Module& module) {
  Definitions definitions;
  for (llvm::GlobalValue& value : module.global_values()) {
    if (!value.isDeclarationForLinker()) definitions.push_back(&value);
  }
  Clusters clusters(definitions);
  JoinInseparable(definitions, clusters);
  JoinWithSoleUsers(definitions, clusters);

  Partition partition;
  llvm::DenseMap<size_t, size_t> places;
  for (llvm::GlobalValue* value : definitions) {
    size_t cluster = clusters.Of(value);
    if (clusters.Size(cluster) == 0) cluster = Clusters::kData;
    if (cluster != Clusters::kData && places.try_emplace(cluster, partition.code.size()).second) {
      partition.code.emplace_back();
    }
    auto& part = cluster == Clusters::kData ? partition.data : partition.code[places[cluster]];
    part.definitions.push_back(value);
    part.instructions = clusters.Size(cluster);
    part.is_optnone = clusters.IsOptnone(cluster);
  }
  return partition;
}

// Filling each part up to a size would move every later bound when one function grows. Instead, a
// cluster's own name and size decide whether it ends a part, with a chance of size / mean size.
Partition GroupClusters(Partition clusters, bool runs_passes) {
  Partition partition{.code = {}, .data = std::move(clusters.data)};
  for (const bool is_optnone : {false, true}) {
    const size_t mean_size = is_optnone    ? kOptnonePartSize
                             : runs_passes ? kUnoptimizedPartSize
                                           : kPartSize;
    bool part_has_ended = true;
    for (const Partition::Part& cluster : clusters.code) {
      if (cluster.is_optnone != is_optnone) continue;
      if (part_has_ended) partition.code.emplace_back().is_optnone = is_optnone;
      llvm::append_range(partition.code.back().definitions, cluster.definitions);
      partition.code.back().instructions += cluster.instructions;
      const uint64_t hash = llvm::xxh3_64bits(cluster.definitions.front()->getName());
      part_has_ended = hash % mean_size < cluster.instructions;
    }
  }
  return partition;
}

bool GainsFromParts(const llvm::Module& module) {
  // Counting walks every instruction, so it stops once there are enough.
  size_t instructions = 0;
  return IsFromTvm(module) || llvm::any_of(module, [&](const llvm::Function& function) {
           instructions += function.getInstructionCount();
           return instructions >= 2 * kPartSize;
         });
}

}  // namespace orclink_llvm
