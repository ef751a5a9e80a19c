#include "os/posix/system.h"

#include <pthread.h>
#include <unwind.h>

#include <chrono>
#include <thread>
#include <utility>

// The C++ ABI's exit functions, and this library's name as an owner of handlers.
extern "C" {
// NOLINTNEXTLINE(readability-redundant-declaration): only GCC's <cxxabi.h> has it.
int __cxa_atexit(void (*handler)(void*), void* argument, void* owner) noexcept;
void __cxa_finalize(void* owner);
extern void* __dso_handle;
}

namespace orclink::os {
namespace {

constexpr std::chrono::seconds kLongestForkDelay(2);
constexpr std::chrono::microseconds kForkPollInterval(50);

thread_local int fork_delay_depth = 0;

int AtExitWithArgument(void (*handler)(void*), void* argument, ModuleServices* module) {
  return module->AtExit(handler, argument) ? 0 : -1;
}

int AtExitWithNone(void (*handler)(void*), ModuleServices* module) {
  return AtExitWithArgument(handler, nullptr, module);
}

}  // namespace

PosixSystem::PosixSystem(std::function<void()> in_forked_child)
    : in_forked_child_(std::move(in_forked_child)) {
  instance_ = this;
  pthread_atfork([] { Get().BeforeFork(); }, [] { Get().AfterFork(false); },
                 [] { Get().AfterFork(true); });
}

void PosixSystem::BeforeFork() {
  ++forks_waiting_;
  const auto deadline = std::chrono::steady_clock::now() + kLongestForkDelay;
  while (threads_delaying_fork_ > std::min(fork_delay_depth, 1) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kForkPollInterval);
  }
  mutex_.lock();
}

void PosixSystem::AfterFork(bool is_child) {
  mutex_.unlock();
  --forks_waiting_;
  if (!is_child) return;
  forks_waiting_ = 0;
  threads_delaying_fork_ = std::min(fork_delay_depth, 1);
  // The old one still counts waiters that do not exist here.
  new (changed_.get()) std::condition_variable;
  in_forked_child_();
}

ForkDelay::ForkDelay() {
  if (fork_delay_depth++ > 0) return;
  PosixSystem& system = PosixSystem::Get();
  for (++system.threads_delaying_fork_; system.forks_waiting_ > 0;
       ++system.threads_delaying_fork_) {
    --system.threads_delaying_fork_;
    std::this_thread::sleep_for(kForkPollInterval);
  }
}

ForkDelay::~ForkDelay() {
  if (--fork_delay_depth == 0) --PosixSystem::Get().threads_delaying_fork_;
}

// Where the C library takes a __dso_handle, the module takes its place.
std::vector<Builtin> PosixSystem::ListBuiltins() {
  return {{"atexit", AsAddress(&AtExitWithNone), 1},
          {"__cxa_atexit", AsAddress(&AtExitWithArgument), 2}};
}

bool PosixSystem::AtExit(Handler handler, void* argument, void* owner) {
  const ForkDelay delay;
  return __cxa_atexit(handler, argument, owner ? owner : static_cast<void*>(&__dso_handle)) == 0;
}

void PosixSystem::RemoveHandlers(void* owner) {
  const ForkDelay delay;
  __cxa_finalize(owner);
}

std::vector<uint64_t> PosixSystem::WalkStack() {
  std::vector<uint64_t> addresses;
  const auto note = [](_Unwind_Context* frame, void* list) {
    int is_exact = 0;
    const uint64_t address = _Unwind_GetIPInfo(frame, &is_exact);
    // The return address of a function's last call lies past its end.
    static_cast<std::vector<uint64_t>*>(list)->push_back(is_exact ? address : address - 1);
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(note, &addresses);
  return addresses;
}

CancellationGuard::CancellationGuard() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &earlier_state_);
}

CancellationGuard::~CancellationGuard() { pthread_setcancelstate(earlier_state_, &earlier_state_); }

}  // namespace orclink::os
