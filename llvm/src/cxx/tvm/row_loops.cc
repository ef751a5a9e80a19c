// LLVM unrolls a kernel's short loop over rows, which leaves dozens of copies of the loop over one
// row. LSR would search each copy for cheaper addresses, at over a quarter of a model's compile
// time. But each address there is a base plus the index, which the CPU adds for nothing. In nested
// loops LSR saves up to a tenth of the run time, so those keep it.
#include "cxx/tvm/row_loops.h"

#include <llvm/Analysis/IVUsers.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/LoopPass.h>

namespace orclink_llvm {
namespace {

constexpr size_t kFewestRows = 8;

class RowLoopExemption final : public llvm::LoopPass {
 public:
  static inline char ID = 0;

  RowLoopExemption() : LoopPass(ID) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.addRequired<llvm::LoopInfoWrapperPass>();
    usage.addRequired<llvm::IVUsersWrapperPass>();
    usage.setPreservesAll();
  }

  bool runOnLoop(llvm::Loop* loop, llvm::LPPassManager& /*manager*/) override {
    const auto& rows = getAnalysis<llvm::LoopInfoWrapperPass>().getLoopInfo().getTopLevelLoops();
    if (loop->isOutermost() && loop->isInnermost() && rows.size() >= kFewestRows) {
      // LSR rewrites only the listed users of a loop's induction variables.
      getAnalysis<llvm::IVUsersWrapperPass>().getIU().releaseMemory();
    }
    return false;
  }
};

}  // namespace

llvm::Pass* CreateRowLoopExemption() { return new RowLoopExemption; }

}  // namespace orclink_llvm
