#include "os/darwin/thread_locals.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "os/threads.h"

namespace orclink::os {

class NumberedBlock;

namespace {

struct ThreadCopies {
  ThreadTable table;  // A view of `storage`.
  std::vector<char*> storage;
  std::list<ThreadCopies>::iterator place;
  bool is_ending = false;
};

// The lists, and any change to a thread's table, are guarded by the loader's lock. A thread reads
// its own table without it, since others touch only the entries of images that are gone.
struct ThreadLocalRegistry {
  pthread_key_t key = {};
  std::vector<const NumberedBlock*> blocks;
  std::vector<uint32_t> free_numbers;
  std::list<ThreadCopies> threads;
};

ThreadLocalRegistry* registry = nullptr;

}  // namespace

class NumberedBlock : NoCopy {
 public:
  explicit NumberedBlock(const format::TlsPlan& plan)
      : initial_values_(plan.initial_values),
        alignment_(std::max<uint64_t>(plan.alignment, alignof(std::max_align_t))),
        size_(AlignUp(std::max<uint64_t>(plan.size, 1), alignment_)) {
    const auto lock = Lock();
    if (registry->free_numbers.empty()) {
      registry->blocks.push_back(nullptr);
      registry->free_numbers.reserve(registry->blocks.capacity());  // A destructor cannot fail.
      registry->free_numbers.push_back(registry->blocks.size() - 1);
    }
    number_ = registry->free_numbers.back();
    registry->free_numbers.pop_back();
    registry->blocks[number_] = this;
  }

  ~NumberedBlock() {  // NOLINT(bugprone-exception-escape): the constructor reserved the memory.
    const auto lock = Lock();
    for (ThreadCopies& thread : registry->threads) {
      if (number_ < thread.storage.size())
        std::free(std::exchange(thread.storage[number_], nullptr));
    }
    registry->blocks[number_] = nullptr;
    registry->free_numbers.push_back(number_);
  }

  uint32_t number() const { return number_; }

  char* MakeCopy() const {
    auto* copy = static_cast<char*>(std::aligned_alloc(alignment_, size_));
    if (!copy) std::abort();
    std::fill(std::ranges::copy(initial_values_, copy).out, copy + size_, 0);
    return copy;
  }

 private:
  const std::vector<char> initial_values_;
  const uint64_t alignment_;
  const uint64_t size_;
  uint32_t number_ = 0;
};

namespace {

// The destructors of other keys, and of C++'s thread-locals, may run after this destructor and
// still use the variables. Setting the key again has this function called once more, after them.
void FreeCopiesOfThread(void* value) {
  auto& thread = *static_cast<ThreadCopies*>(value);
  if (!std::exchange(thread.is_ending, true) && pthread_setspecific(registry->key, value) == 0) {
    return;
  }
  orclink_thread_table = nullptr;
  const auto lock = Lock();
  for (char* copy : thread.storage) std::free(copy);
  registry->threads.erase(thread.place);
}

ThreadCopies& CopiesOfThisThread() {
  if (void* value = pthread_getspecific(registry->key)) return *static_cast<ThreadCopies*>(value);
  const auto lock = Lock();
  ThreadCopies& thread = registry->threads.emplace_front();
  thread.place = registry->threads.begin();
  if (pthread_setspecific(registry->key, &thread) != 0) std::abort();
  return thread;
}

}  // namespace
}  // namespace orclink::os

struct orclink::format::TlsBlock {
  std::optional<os::NumberedBlock> variables;
  std::vector<os::ThreadLocalDescriptor> descriptors;
};

namespace orclink::os {

thread_local constinit ThreadTable* orclink_thread_table = nullptr;

// NOLINTNEXTLINE(bugprone-exception-escape): an access to a variable has no way to fail.
void* orclink_find_thread_local(const ThreadLocalDescriptor* descriptor) noexcept {
  ThreadCopies& thread = CopiesOfThisThread();
  orclink_thread_table = &thread.table;
  const uint32_t number = descriptor->block_number;
  if (number >= thread.storage.size() || !thread.storage[number]) {
    auto lock = Lock();
    const NumberedBlock& block = *registry->blocks[number];
    thread.storage.resize(registry->blocks.size());
    thread.table = {thread.storage.size(), thread.storage.data()};
    lock.unlock();
    thread.storage[number] = block.MakeCopy();
  }
  return thread.storage[number] + descriptor->offset;
}

void StartThreadLocals() {
  registry = new ThreadLocalRegistry{};
  if (pthread_key_create(&registry->key, FreeCopiesOfThread) != 0) {
    Fail("the process has no pthread key left for thread-locals");
  }
}

std::shared_ptr<format::TlsBlock> CreateDescriptors(format::TlsPlan& plan, HostScope& host) {
  auto own = std::make_shared<format::TlsBlock>();
  if (plan.has_block) own->variables.emplace(plan);
  own->descriptors.reserve(plan.entries.size());  // So that they never move.
  for (format::TlsPlan::Entry& entry : plan.entries) {
    const format::TlsPlan::Use use =
        entry.use < plan.uses.size() ? plan.uses[entry.use] : format::TlsPlan::Use();
    if (!use.host_symbol.empty()) {
      // For a library's variable, dlsym gives the library's own descriptor.
      entry.words[0] = host.Find(use.host_symbol, true).value_or(HostSymbol()).address;
      continue;
    }
    const auto& block = (use.block ? use.block : own.get())->variables;
    if (!block || entry.offset > UINT32_MAX) Fail("a reference to a thread-local is damaged");
    own->descriptors.push_back({AsAddress(&orclink_descriptor_function),
                                static_cast<uint32_t>(entry.offset), block->number()});
    entry.words[0] = AsAddress(&own->descriptors.back());
  }
  return own;
}

uint64_t AddressInThisThread(const format::TlsBlock& block) {
  if (!block.variables) return 0;
  const ThreadLocalDescriptor start{.block_number = block.variables->number()};
  return AsAddress(orclink_find_thread_local(&start));
}

}  // namespace orclink::os
