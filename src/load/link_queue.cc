#include "load/link_queue.h"

#include <utility>

#include "load/process.h"

namespace orclink::load {
namespace {

thread_local const LinkQueue* awaited_by_this_thread = nullptr;

}  // namespace

void LinkQueue::Stage(format::Inputs inputs) {
  if (inputs.empty()) return;
  os::System& system = Process::Get().system;
  for (auto& [archive, objects_before, is_whole] : inputs.archives) {
    if (is_whole) continue;  // Its members point into this very copy.
    const size_t hash = std::hash<std::string_view>()(archive->bytes());
    auto lock = system.Lock();
    const auto entry = archives_by_hash_.find(hash);
    const auto held = entry == archives_by_hash_.end() ? nullptr : entry->second.lock();
    archives_by_hash_[hash] = held ? held : archive;
    lock.unlock();
    if (held && held->HasSameContent(*archive)) archive = held;
  }
  const auto lock = system.Lock();
  staged_.Append(std::move(inputs));
  is_idle_.store(false, std::memory_order_relaxed);
}

void LinkQueue::LinkStaged(FunctionRef<void(format::Inputs)> link) {
  Process& process = Process::Get();
  auto lock = process.system.Lock();
  if (!WaitForLinker(lock) || staged_.empty()) return;
  linker_ = process.ThisThread();
  awaited_by_linker_ = &awaited_by_this_thread;
  format::Inputs inputs = std::exchange(staged_, {});
  lock.unlock();

  const ScopeExit release([&] {
    lock.lock();
    linker_ = 0;
    is_idle_.store(staged_.empty(), std::memory_order_release);
    process.system.WakeAll();
  });
  link(std::move(inputs));
}

bool LinkQueue::WaitForLinker(std::unique_lock<std::mutex>& lock) {
  Process& process = Process::Get();
  while (linker_ != 0) {
    // The linker may be waiting for a library whose linker is waiting for one that this thread
    // links.
    for (const LinkQueue* queue = this; queue && queue->linker_ != 0;
         queue = *queue->awaited_by_linker_) {
      if (!process.ThreadExists(queue->linker_)) {
        Fail(
            "this library cannot be used: the process forked while another thread was linking or "
            "constructing it");
      }
      if (queue->linker_ == process.ThisThread()) return false;
    }
    awaited_by_this_thread = this;
    process.system.Wait(lock, std::chrono::steady_clock::now() + std::chrono::hours(1));
    awaited_by_this_thread = nullptr;
  }
  return true;
}

}  // namespace orclink::load
