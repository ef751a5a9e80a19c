#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "format/inputs.h"
#include "support/utility.h"

namespace orclink::load {

// What a growing library has staged, and which thread is linking it. The lock guards only that: it
// is never held while a link or a constructor runs.
class LinkQueue {
 public:
  // An archive that was given before is replaced by the copy that is already held.
  void Stage(format::Inputs inputs);

  // True if everything staged so far is linked and constructed.
  bool IsIdle() const { return is_idle_.load(std::memory_order_acquire); }

  // Waits for any link that another thread is running, then runs `link` on what is still staged.
  // It returns at once if waiting would mean waiting for itself, as from a constructor.
  void LinkStaged(FunctionRef<void(format::Inputs)> link);

 private:
  bool WaitForLinker(std::unique_lock<std::mutex>& lock);

  std::atomic<bool> is_idle_ = true;
  format::Inputs staged_;
  std::unordered_map<size_t, std::weak_ptr<const format::Archive>> archives_by_hash_;
  uint64_t linker_ = 0;  // The thread, or 0.
  const LinkQueue* const* awaited_by_linker_ = nullptr;
};

}  // namespace orclink::load
