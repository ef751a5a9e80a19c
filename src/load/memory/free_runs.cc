#include "load/memory/free_runs.h"

#include <algorithm>
#include <iterator>
#include <new>

#include "os/pages.h"

namespace orclink::load {

FreeRuns::FreeRuns(AddressRange pool, uint64_t granule) : granule_(granule) { Insert(pool); }

AddressRange FreeRuns::Take(uint64_t least, uint64_t most, uint64_t alignment) {
  alignment = std::max(alignment, granule_);
  const auto fit = by_size_.lower_bound({least + alignment - granule_, 0});
  if (fit == by_size_.end()) return {};
  const AddressRange run{fit->second, fit->second + fit->first};
  const uint64_t begin = AlignUp(run.begin, alignment);
  const AddressRange taken{begin, std::min(run.end, begin + most)};
  Erase(run);
  Insert({taken.end, run.end});
  Insert({run.begin, taken.begin});
  return taken;
}

AddressRange FreeRuns::Give(AddressRange range) {
  if (const auto after = end_by_begin_.find(range.end); after != end_by_begin_.end()) {
    range.end = after->second;
    Erase({after->first, after->second});
  }
  if (const auto next = end_by_begin_.lower_bound(range.begin); next != end_by_begin_.begin()) {
    if (const auto [begin, end] = *std::prev(next); end == range.begin) {
      range.begin = begin;
      Erase({begin, end});
    }
  }
  Insert(range);
  return range;
}

void FreeRuns::DiscardWithin(AddressRange range) const {
  for (auto next = end_by_begin_.lower_bound(range.end); next != end_by_begin_.begin();) {
    const auto [begin, end] = *--next;
    if (end <= range.begin) break;
    os::Discard(os::WholePages({begin, end}).Intersect(range));
  }
}

void FreeRuns::Insert(AddressRange run) {
  if (run.empty()) return;
  try {
    end_by_begin_.emplace(run.begin, run.end);
    by_size_.emplace(run.size(), run.begin);
  } catch (const std::bad_alloc&) {
    end_by_begin_.erase(run.begin);
  }
}

void FreeRuns::Erase(AddressRange run) {
  end_by_begin_.erase(run.begin);
  by_size_.erase({run.size(), run.begin});
}

}  // namespace orclink::load
