#include "support/workers.h"

#include <atomic>
#include <exception>
#include <utility>

namespace orclink {

void Workers::RunBatches(Loop loop, FunctionRef<void(const Batch&)> body) {
  if (cores_ == 0) cores_ = std::min(supply_.count_cores(), kMostThreads);
  const size_t batches = loop.batches();
  const size_t threads = std::min<uint64_t>({cores_, batches, loop.bytes / Loop::kBytesPerThread});
  while (other_allocators_.size() + 1 < threads) other_allocators_.emplace_back(supply_.map_slab);

  // Batches are taken in order, so all those before one that fails are run to their end.
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(batches);
  const auto work = [&](size_t thread) {
    // On its thread's stack, an allocator shares no cache line with another.
    BumpAllocator& kept = thread == 0 ? allocator_ : other_allocators_[thread - 1];
    BumpAllocator allocator = std::move(kept);
    for (size_t number = 0; (number = next++) < batches;) {
      try {
        body({number, loop.items * number / batches, loop.items * (number + 1) / batches,
              allocator});
      } catch (...) {
        failures[number] = std::current_exception();
        next = batches;
      }
    }
    kept = std::move(allocator);
  };
  threads > 1 ? supply_.run_on_threads(threads, work) : work(0);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void Workers::DiscardMemory(std::vector<std::string_view> more) {
  allocator_.ListMappedSlabs(more);
  for (const BumpAllocator& other : other_allocators_) other.ListMappedSlabs(more);
  // Freeing a page costs about an eighth of filling it.
  Loop loop{more.size()};
  for (const std::string_view bytes : more) loop.bytes += bytes.size() / 8;
  if (loop.batches() == 1) return;
  Run(loop, [&](Batch batch) { std::ranges::for_each(batch.Of(more), supply_.discard); });
}

}  // namespace orclink
