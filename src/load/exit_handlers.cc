#include "load/exit_handlers.h"

#include <algorithm>

#include "load/process.h"

namespace orclink::load {
namespace {

constexpr size_t kMarkersPerGroup = 256;
// The other thread may be waiting for this one, for instance for the GIL.
constexpr std::chrono::seconds kLongestExitWait(5);

thread_local bool removing_markers = false;
thread_local size_t markers_to_remove = 0;
thread_local bool running_exit = false;
thread_local int own_unloads = 0;

}  // namespace

ExitList::ExitList(os::System& system) : system_(system) {
  const auto run_the_rest = [](void* list) {
    for (const Phase phase : {Phase::kAtExit, Phase::kDestructor})
      static_cast<ExitList*>(list)->RunAtExit(phase, 0);
  };
  system.AtExit(run_the_rest, this, nullptr);
}

void ExitList::ForgetOtherThreads() { unloads_running_ = own_unloads; }

// The C library reuses only the end of its list, so only the newest groups are worth removing.
void ExitList::RemoveUnusedMarkers() {
  auto lock = system_.Lock();
  size_t unused = 0;
  auto first = groups_.end();
  while (first != groups_.begin() && first[-1].pending == 0) unused += (--first)->count;
  if (unused < kMarkersPerGroup || is_exiting_) return;
  const std::vector<MarkerGroup> removed(first, groups_.end());
  groups_.erase(first, groups_.end());
  lock.unlock();
  removing_markers = true;
  for (const MarkerGroup& group : removed) {
    markers_to_remove = group.count;
    system_.RemoveHandlers(group.owner.get());
  }
  removing_markers = false;
}

// Runs every entry that is as new as `first_serial`, or newer.
void ExitList::RunAtExit(Phase phase, uint64_t first_serial) {
  if (removing_markers) {  // __cxa_finalize calls the markers that it removes.
    if (--markers_to_remove == 0) system_.EndRemoval();
    return;
  }
  running_exit = true;
  Process& process = Process::Get();
  auto lock = system_.Lock();
  if (!is_exiting_.exchange(true))
    exit_deadline_ = std::chrono::steady_clock::now() + kLongestExitWait;
  for (std::list<Entry>& entries = EntriesOf(phase);;) {
    // As with dlclose and dlopen, an unload or a construction that has begun gets to finish.
    WaitWhile(lock, [&] {
      const uint64_t constructing_thread =
          entries.empty() ? 0 : entries.back().module->constructing_thread.load();
      return unloads_running_ > own_unloads ||
             (constructing_thread != 0 && constructing_thread != process.ThisThread() &&
              process.ThreadExists(constructing_thread));
    });
    if (entries.empty() || entries.back().serial < first_serial) return;
    const Entry entry = entries.back().module->TakeNewest(entries.back().phase);
    module_running_at_exit_ = entry.module;
    lock.unlock();
    entry.function(entry.argument);
    lock.lock();
    module_running_at_exit_ = nullptr;
  }
}

void ExitList::WaitWhile(std::unique_lock<std::mutex>& lock, FunctionRef<bool()> condition) {
  while (condition() && std::chrono::steady_clock::now() < exit_deadline_) {
    system_.Wait(lock, std::chrono::steady_clock::now() + std::chrono::microseconds(100));
  }
}

void ExitHandlers::Add(Phase phase, os::System::Handler function, void* argument) {
  ExitList& list = Process::Get().exit_list;
  const bool needs_marker = phase == Phase::kAtExit;
  if (needs_marker) list.RemoveUnusedMarkers();
  std::list<ExitList::Entry> added = {{function, argument, this, phase}};
  auto lock = list.system_.Lock();
  const uint64_t serial = added.front().serial = ++list.last_serial_;
  std::vector<ExitList::MarkerGroup>& groups = list.groups_;
  if (needs_marker && (groups.empty() || groups.back().count == kMarkersPerGroup))
    groups.push_back({std::make_shared<char>()});
  added.front().group = groups.size() - 1;
  added.front().position = added.begin();
  added.front().older = std::exchange(newest_[static_cast<size_t>(phase)], &added.front());
  list.EntriesOf(phase).splice(list.EntriesOf(phase).end(), added);
  may_have_pending_ = true;
  if (!needs_marker) return;
  ++groups.back().count;
  ++groups.back().pending;
  void* owner = groups.back().owner.get();
  lock.unlock();
  // If this fails, an older marker runs the handler.
  const auto marker = [](void* first) {
    Process::Get().exit_list.RunAtExit(Phase::kAtExit, AsAddress(first));
  };
  list.system_.AtExit(marker, AsPointer(serial), owner);
}

void ExitHandlers::Cancel(Phase phase, size_t count) {
  ExitList& list = Process::Get().exit_list;
  const auto lock = list.system_.Lock();
  for (; count > 0 && newest_[static_cast<size_t>(phase)]; --count) TakeNewest(phase);
}

bool ExitHandlers::RunAtUnload() {
  ExitList& list = Process::Get().exit_list;
  if (!may_have_pending_) return !list.is_exiting_;
  auto lock = list.system_.Lock();
  // Exit may be running one of this module's handlers on another thread.
  list.WaitWhile(lock, [&] { return !running_exit && list.module_running_at_exit_ == this; });
  ++list.unloads_running_;
  ++own_unloads;
  for (size_t phase = 0; phase < newest_.size();) {
    if (!newest_[phase++]) continue;
    const ExitList::Entry entry = TakeNewest(static_cast<Phase>(phase - 1));
    lock.unlock();
    entry.function(entry.argument);
    lock.lock();
    phase = 0;  // It may have added one to an earlier phase.
  }
  may_have_pending_ = false;
  --list.unloads_running_;
  --own_unloads;
  return !list.is_exiting_;
}

ExitList::Entry ExitHandlers::TakeNewest(Phase phase) {
  ExitList& list = Process::Get().exit_list;
  ExitList::Entry*& newest = newest_[static_cast<size_t>(phase)];
  const ExitList::Entry entry = *newest;
  newest = entry.older;
  list.EntriesOf(phase).erase(entry.position);
  if (phase == Phase::kAtExit) --list.groups_[entry.group].pending;
  return entry;
}

}  // namespace orclink::load
