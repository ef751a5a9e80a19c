// LLVM unrolls a kernel's short loop over rows, which leaves dozens of copies of the loop over one
// row. LSR would search each copy for cheaper addresses, at a quarter of a model's compile time.
// It can find none where each address is a base plus the scaled index, which x86-64 works out for
// nothing. All other loops keep LSR, which saves them up to 40% of their run time.
#include "cxx/tvm/row_loops.h"

#include <llvm/Analysis/IVUsers.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/LoopPass.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/PatternMatch.h>

namespace orclink_llvm {
namespace {

constexpr size_t kFewestRows = 8;

// True if `user` only adds a constant to `value`, or makes an address of it in one instruction.
bool IsFreeStep(const llvm::Instruction& user, const llvm::Value* value, const llvm::Loop& loop) {
  namespace pattern = llvm::PatternMatch;
  const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&user);
  if (!address) {
    return pattern::match(&user, pattern::m_AddLike(pattern::m_Value(), pattern::m_ConstantInt()));
  }
  if (address->getPointerOperand() == value) return address->hasAllConstantIndices();
  const llvm::TypeSize scale =
      user.getDataLayout().getTypeAllocSize(address->getSourceElementType());
  return address->getNumIndices() == 1 && loop.isLoopInvariant(address->getPointerOperand()) &&
         scale.isFixed() && llvm::is_contained({1U, 2U, 4U, 8U}, scale.getFixedValue());
}

bool HasOnlyFreeAddresses(const llvm::Loop& loop) {
  llvm::SmallVector<const llvm::Value*> pending;
  for (const llvm::PHINode& variable : loop.getHeader()->phis()) {
    if (variable.getType()->isIntOrPtrTy()) pending.push_back(&variable);
  }
  // A free step has one operand that varies, so no instruction is met twice.
  while (!pending.empty()) {
    const llvm::Value* value = pending.pop_back_val();
    for (const llvm::User* each : value->users()) {
      const auto& user = llvm::cast<llvm::Instruction>(*each);
      if (!loop.contains(&user) || llvm::isa<llvm::PHINode, llvm::ICmpInst>(user) ||
          llvm::getLoadStorePointerOperand(&user) == value) {
        continue;
      }
      if (!IsFreeStep(user, value, loop)) return false;
      pending.push_back(&user);
    }
  }
  return true;
}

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
    if (loop->isOutermost() && loop->isInnermost() && rows.size() >= kFewestRows &&
        HasOnlyFreeAddresses(*loop)) {
      // LSR rewrites only the listed users of a loop's induction variables.
      getAnalysis<llvm::IVUsersWrapperPass>().getIU().releaseMemory();
    }
    return false;
  }
};

}  // namespace

llvm::Pass* CreateRowLoopExemption() { return new RowLoopExemption; }

}  // namespace orclink_llvm
