#include "load/memory/free_runs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

namespace orclink::load {
namespace {

constexpr uint64_t kGranule = 64;
constexpr AddressRange kPool = {3 * kGranule, 1003 * kGranule};

// The reference: a flag for each granule.
class Granules {
 public:
  void Mark(AddressRange range, bool used) {
    for (uint64_t at = range.begin; at < range.end; at += kGranule) {
      ASSERT_NE(IsFree(at), !used) << at;
      used_[at / kGranule] = used;
    }
  }

  AddressRange RunAround(uint64_t address) const {
    AddressRange run{address, address};
    while (IsFree(run.begin - kGranule)) run.begin -= kGranule;
    while (IsFree(run.end)) run.end += kGranule;
    return run;
  }

  // Empty if no free run is that long.
  AddressRange SmallestRunOf(uint64_t size) const {
    AddressRange best;
    for (uint64_t at = kPool.begin; at < kPool.end; at += kGranule) {
      if (!IsFree(at)) continue;
      const AddressRange run = RunAround(at);
      if (run.size() >= size && (best.empty() || run.size() < best.size())) best = run;
      at = run.end;
    }
    return best;
  }

 private:
  bool IsFree(uint64_t at) const { return kPool.Contains(at) && !used_[at / kGranule]; }

  std::vector<bool> used_ = std::vector<bool>(kPool.end / kGranule);
};

TEST(FreeRuns, TakesTheBestFitAndMergesNeighbours) {
  std::mt19937_64 random(1);
  FreeRuns runs(kPool, kGranule);
  Granules reference;
  std::vector<AddressRange> held;
  int refusals = 0;
  const auto give_one = [&] {
    std::swap(held[random() % held.size()], held.back());
    reference.Mark(held.back(), false);
    EXPECT_EQ(runs.Give(held.back()), reference.RunAround(held.back().begin));
    held.pop_back();
  };
  for (int step = 0; step < 4000 && !HasFailure(); ++step) {
    if (!held.empty() && random() % 5 < 2) {
      give_one();
      continue;
    }
    const uint64_t least = kGranule * (1 + random() % 20);
    const uint64_t most = least + kGranule * (random() % 8);
    const uint64_t alignment = uint64_t{1} << random() % 11;
    const uint64_t slack = std::max(alignment, kGranule) - kGranule;
    const AddressRange best = reference.SmallestRunOf(least + slack);
    const AddressRange taken = runs.Take(least, most, alignment);
    ASSERT_EQ(taken.empty(), best.empty());
    if (taken.empty()) {
      ++refusals;
      continue;
    }
    EXPECT_TRUE(best.Contains(taken));
    EXPECT_EQ(taken.begin % alignment, 0U);
    EXPECT_GE(taken.size(), least);
    EXPECT_EQ(taken.size(), std::min(most, best.end - taken.begin));
    reference.Mark(held.emplace_back(taken), true);
  }
  EXPECT_GT(refusals, 0);
  while (!held.empty()) give_one();
  EXPECT_EQ(runs.Take(kPool.size(), kPool.size(), 1), kPool);
}

}  // namespace
}  // namespace orclink::load
