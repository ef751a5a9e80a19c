#include "load/exit_handlers.h"

#include <chrono>
#include <iterator>
#include <new>
#include <ranges>

#include "load/process.h"
#include "os/threads.h"

namespace orclink::load {
namespace {

// The wait is bounded, because the awaited thread may need the GIL that the exiting thread holds.
constexpr std::chrono::seconds kLongestExitWait(5);

thread_local int own_unloads = 0;

// Runs the last of the functions, without the lock.
void RunLast(std::vector<uint64_t>& functions, std::unique_lock<std::mutex>& lock) {
  const uint64_t function = functions.back();
  functions.pop_back();
  lock.unlock();
  AsPointer<void (*)()>(function)();
  lock.lock();
}

}  // namespace

// Exit may run a handler on one thread while another thread drops the handler's module.
struct ExitHandlers::AtExitCall {
  static void Run(void* self) {
    os::CallUnlocked(
        [](void* owned) {
          const std::unique_ptr<AtExitCall> call(static_cast<AtExitCall*>(owned));
          call->handler(call->argument);
        },
        self);
  }

  ~AtExitCall() {
    const auto lock = os::Lock();
    Process::Get().exit_list.handler_owners_.erase(entry);
  }

  os::Handler handler;
  void* argument;
  std::shared_ptr<void> instance;
  std::list<void*>::iterator entry;
};

ExitList::ExitList() {
  os::AddExitHandler([](void* list) { static_cast<ExitList*>(list)->RunAtExit(); }, this, nullptr);
}

void ExitList::ForgetOtherThreads() { unloads_running_ = own_unloads; }

void ExitList::RunAtExit() {
  Process& process = Process::Get();
  const auto deadline = std::chrono::steady_clock::now() + kLongestExitWait;
  auto lock = os::Lock();
  is_exiting_ = true;
  const auto other_thread_is_busy = [&] {
    const uint64_t thread = images_.empty() ? 0 : images_.back().constructing_thread;
    return unloads_running_ > own_unloads ||
           (thread != 0 && thread != process.ThisThread() && process.ThreadExists(thread));
  };
  for (;;) {
    // As with dlclose and dlopen, an unload or a construction that has begun gets to finish.
    while (other_thread_is_busy() && std::chrono::steady_clock::now() < deadline)
      os::Wait(lock, deadline);
    if (images_.empty()) break;
    auto& [plain, with_priority] = images_.back().functions;
    if (plain.empty() && with_priority.empty()) {
      finished_.splice(finished_.end(), images_, std::prev(images_.end()));
    } else {
      RunLast(plain.empty() ? with_priority : plain, lock);
    }
  }
  // A namespace of dlmopen has its own C library, whose handlers exit does not run. Each library
  // there finalises its own.
  for (size_t left = handler_owners_.size(); left > 0 && !handler_owners_.empty(); --left) {
    void* owner = handler_owners_.back();
    lock.unlock();
    os::Finalize(owner);
    lock.lock();
  }
}

bool ExitHandlers::AddAtExit(os::Handler handler, void* argument, std::shared_ptr<void> instance,
                             os::ModuleServices& owner) {
  std::unique_ptr<AtExitCall> call;
  try {
    std::list<void*> entry = {&owner};
    call.reset(new AtExitCall{handler, argument, std::move(instance), entry.begin()});
    std::list<void*>& owners = Process::Get().exit_list.handler_owners_;
    const auto lock = os::Lock();
    owners.splice(owners.end(), entry);
  } catch (const std::bad_alloc&) {
    return false;
  }
  owner.owns_system_handlers = true;
  return os::AddExitHandler(AtExitCall::Run, call.get(), &owner) && call.release();
}

void ExitHandlers::AddDestructors(const link::Initializers& image) {
  Process& process = Process::Get();
  std::list<Destructors> added;
  added.push_back({{image.destructors, image.priority_destructors}, process.ThisThread()});
  std::list<std::list<Destructors>::iterator> position = {added.begin()};
  const auto lock = os::Lock();
  process.exit_list.images_.splice(process.exit_list.images_.end(), added);
  images_.splice(images_.end(), position);
}

void ExitHandlers::EndConstruction(bool succeeded) {
  const auto lock = os::Lock();
  images_.back()->constructing_thread = 0;
  if (!succeeded) images_.back()->functions = {};
  os::WakeAll();
}

bool ExitHandlers::RunAtUnload(os::ModuleServices& owner) {
  ExitList& list = Process::Get().exit_list;
  auto lock = os::Lock();
  ++list.unloads_running_;
  ++own_unloads;
  const auto run_destructors = [&](size_t kind) {
    for (const auto& image : images_ | std::views::reverse) {
      while (!image->functions[kind].empty()) RunLast(image->functions[kind], lock);
    }
  };
  const auto finalize = [&] {
    if (!owner.owns_system_handlers.exchange(false)) return;
    lock.unlock();
    os::Finalize(&owner);
    lock.lock();
  };
  run_destructors(0);
  finalize();
  run_destructors(1);
  finalize();  // Those destructors may have registered handlers.
  --list.unloads_running_;
  --own_unloads;
  if (list.is_exiting_) {
    os::WakeAll();
    return false;
  }
  for (const auto& image : images_) list.images_.erase(image);
  images_.clear();
  return true;
}

}  // namespace orclink::load
