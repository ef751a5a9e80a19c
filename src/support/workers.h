// The one parallel loop, for the passes that work member by member or section by section.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "support/address_range.h"
#include "support/bump_allocator.h"
#include "support/utility.h"

namespace orclink {

// What a system lends to Workers. With the defaults, the caller's thread does all the work.
struct WorkerSupply {
  size_t (*count_cores)() = [] { return size_t{1}; };
  // Calls `work` with 0 on this thread, and with each other number below `count` on a new thread
  // if one can be started. Returns once those threads have ended.
  void (*run_on_threads)(size_t count, FunctionRef<void(size_t)> work) = nullptr;
  BumpAllocator::SlabMapper map_slab = nullptr;
  // Hints that these bytes are about to be written, and that these will not be read again.
  void (*prefault)(std::string_view) = [](std::string_view) {};
  void (*discard)(std::string_view) = [](std::string_view) {};
};

// A run of a loop's items that one thread takes.
struct Batch {
  size_t number;
  size_t begin;
  size_t end;
  // The thread's own. Its memory lasts as long as the Workers do.
  BumpAllocator& allocator;

  template <typename Items>
  auto Of(Items& items) const {
    return std::span(items).subspan(begin, end - begin);
  }
};

// How a loop is cut into batches. The cut depends on the work alone, never on the threads.
struct Loop {
  // Starting a thread costs about as much as handling a tenth of this many bytes.
  static constexpr uint64_t kBytesPerThread = 512 * kKiB;
  static constexpr uint64_t kBytesPerBatch = 64 * kKiB;
  static constexpr size_t kMostBatches = 256;
  // What a pass spends on a section or a symbol, apart from any content.
  static constexpr uint64_t kBytesPerItem = 128;

  static Loop OverItems(size_t count) { return {count, count * kBytesPerItem}; }
  static bool IsWorthThreads(uint64_t bytes) { return bytes >= 2 * kBytesPerThread; }
  size_t batches() const {
    if (!IsWorthThreads(bytes)) return 1;
    return std::clamp<size_t>(items, 1, std::min<uint64_t>(bytes / kBytesPerBatch, kMostBatches));
  }

  size_t items = 0;
  uint64_t bytes = 0;  // Roughly how much memory all the items read and write.
};

class Workers : NoCopy {
 public:
  explicit Workers(const WorkerSupply& supply) : supply_(supply), allocator_(supply.map_slab) {}

  // If batches throw, the exception of the first such batch is thrown on, as with one thread.
  template <typename Body>
  void Run(Loop loop, const Body& body) {
    if (loop.batches() > 1) return RunBatches(loop, body);
    body(Batch{0, 0, loop.items, allocator_});
  }

  // Calls `visit` on this thread, in order, for each of the pointers that `is_wanted` accepts. The
  // search runs on every core, so a visit must not change the answer for another item.
  template <typename Item, typename Filter, typename Visitor>
  void ForEachIf(const std::vector<Item*>& items, const Filter& is_wanted, const Visitor& visit) {
    const Loop loop = Loop::OverItems(items.size());
    std::vector<std::vector<Item*>> found(loop.batches() > 1 ? loop.batches() : 0);
    Run(loop, [&](Batch batch) {
      for (Item* item : batch.Of(items)) {
        if (is_wanted(*item)) found.empty() ? visit(*item) : found[batch.number].push_back(item);
      }
    });
    for (const std::vector<Item*>& part : found) {
      for (Item* item : part) visit(*item);
    }
  }

  // Gives the pages of the allocators, and those of `more`, back to the system on every core.
  // Nothing in them may be read afterwards.
  void DiscardMemory(std::vector<std::string_view> more);

  // The calling thread's.
  BumpAllocator& allocator() { return allocator_; }

 private:
  static constexpr size_t kMostThreads = 16;

  void RunBatches(Loop loop, FunctionRef<void(const Batch&)> body);

  const WorkerSupply supply_;
  size_t cores_ = 0;  // Counted by the first loop that can use them.
  BumpAllocator allocator_;
  std::vector<BumpAllocator> other_allocators_;
};

}  // namespace orclink
