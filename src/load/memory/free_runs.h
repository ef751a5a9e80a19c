#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "support/address_range.h"

namespace orclink::load {

// The unused parts of a pool: best fit, with neighbours merged, in logarithmic time. A drop must
// not fail, so if there is no memory to record a run, its addresses are given up.
class FreeRuns {
 public:
  // Every run starts and ends at a multiple of `granule`.
  FreeRuns(AddressRange pool, uint64_t granule);

  // At least `least` bytes and as many as `most`, from the smallest run that is sure to hold them
  // aligned. Empty if there is none.
  AddressRange Take(uint64_t least, uint64_t most, uint64_t alignment);

  // Returns the free run that `range` is now part of.
  AddressRange Give(AddressRange range);

  // Gives the memory of the free pages within `range` back to the system.
  void DiscardWithin(AddressRange range) const;

 private:
  void Insert(AddressRange run);
  void Erase(AddressRange run);

  uint64_t granule_;
  std::map<uint64_t, uint64_t> end_by_begin_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;  // Size, then start.
};

}  // namespace orclink::load
