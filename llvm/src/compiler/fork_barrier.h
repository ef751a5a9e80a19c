#pragma once

namespace orclink_llvm {

// While one of these lives, `fork` in another thread waits. LLVM takes process-wide locks as it
// registers passes and fills static tables, and a child that inherited one could never compile.
// Its holder must not wait for another thread, and holds only one.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();

  // For a holder that is between two steps of a long job: lets a waiting fork go ahead.
  static void Yield();
};

}  // namespace orclink_llvm
