// The import-tree reader: what it accepts is in bounds, has no cycle and is not too deep.
#include <vector>

#include "fuzzing.h"
#include "support/limits.h"
#include "tvmffi/import_tree.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace orclink::fuzzing;
  using orclink::tvmffi::ImportTree;
  ImportTree tree;
  if (Refused([&] { tree = ImportTree::Parse(AsText(data, size)); })) return 0;
  Require(!tree.nodes.empty());
  for (const auto& node : tree.nodes) {
    Touch(node.kind);
    Touch(node.payload);
  }
  // The nodes that a chain of `depth` imports leads to. On a cycle they would never run out.
  std::vector<bool> reached(tree.nodes.size(), true);
  for (uint64_t depth = 0; reached != std::vector<bool>(reached.size()); ++depth) {
    Require(depth <= orclink::kMaxImportDepth);
    std::vector<bool> next(reached.size());
    for (size_t node = 0; node < reached.size(); ++node) {
      if (!reached[node]) continue;
      for (const size_t import : tree.nodes[node].imports) next.at(import) = true;
    }
    reached.swap(next);
  }
  return 0;
}
