// Destructor functions and atexit handlers. Each runs once: at its module's unload, or at exit.
//
// The C library does not get them, because removing one module's would walk every handler in the
// process, and dropping many modules would take quadratic time. For each atexit handler it gets a
// marker: a placeholder callback, which keeps the handler's place among the host's and does nothing
// after an unload. One more marker, registered before any module's, runs the destructor functions.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "os/os.h"

namespace orclink::load {

class ExitHandlers;

// The handlers of all modules. It is guarded by the system's lock.
class ExitList : NoCopy {
 public:
  // In the order in which dlclose runs them.
  enum class Phase : uint8_t { kDestructor, kAtExit, kPriorityDestructor };

  explicit ExitList(os::System& system);
  void ForgetOtherThreads();

 private:
  friend class ExitHandlers;

  struct Entry {
    os::System::Handler function = nullptr;
    void* argument = nullptr;
    ExitHandlers* module = nullptr;
    Phase phase = Phase::kAtExit;
    uint64_t serial = 0;
    size_t group = 0;
    std::list<Entry>::iterator position;
    Entry* older = nullptr;  // Of the same module and phase.
  };
  // Markers that were registered one after another, under one owner, and can be removed together.
  struct MarkerGroup {
    // Its address is the markers' __dso_handle, which no other copy of the loader may choose.
    std::shared_ptr<char> owner;
    size_t count = 0;
    size_t pending = 0;
  };

  std::list<Entry>& EntriesOf(Phase phase) {
    return phase == Phase::kAtExit ? handlers_ : destructors_;
  }
  void RemoveUnusedMarkers();
  void RunAtExit(Phase phase, uint64_t first_serial);
  void WaitWhile(std::unique_lock<std::mutex>& lock, FunctionRef<bool()> condition);

  os::System& system_;
  std::list<Entry> handlers_;  // Oldest first, as are the next two.
  std::list<Entry> destructors_;
  std::vector<MarkerGroup> groups_;
  uint64_t last_serial_ = 0;
  int unloads_running_ = 0;
  std::atomic<bool> is_exiting_ = false;
  std::chrono::steady_clock::time_point exit_deadline_;
  const ExitHandlers* module_running_at_exit_ = nullptr;
};

// The handlers of one module.
class ExitHandlers : NoCopy {
 public:
  using Phase = ExitList::Phase;

  // If memory runs out, it throws and changes nothing.
  void Add(Phase phase, os::System::Handler function, void* argument);
  // Removes the newest `count` of a phase without running them.
  void Cancel(Phase phase, size_t count);

  // Runs all that are left, newest first within each phase. Returns false if the process is
  // exiting, when the module's memory must stay.
  bool RunAtUnload();

  // While another thread runs the module's constructors, exit waits before it runs these handlers.
  std::atomic<uint64_t> constructing_thread = 0;

 private:
  friend class ExitList;

  ExitList::Entry TakeNewest(Phase phase);

  std::array<ExitList::Entry*, 3> newest_ = {};  // For each phase.
  bool may_have_pending_ = false;
};

}  // namespace orclink::load
