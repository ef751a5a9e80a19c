#include <new>
#include <vector>

#include "os/windows/startup.h"
#include "os/windows/win32.h"

// The process's own list. `atexit` in a DLL would wait until the other threads had been killed, and
// the libraries that modules use had been shut down.
extern "C" int _crt_atexit(void (*handler)());

namespace orclink::os::windows {
namespace {

struct ExitHandler {
  System::Handler function;
  void* argument;
  void* owner;
};

std::mutex& exit_mutex = *new std::mutex;
auto& exit_handlers = *new std::vector<ExitHandler>;
constinit std::atomic<bool> exit_is_hooked = false;

void RunExitHandlers() {
  DestroyThreadLocals(/*is_exit=*/true);
  for (std::unique_lock lock(exit_mutex); !exit_handlers.empty(); lock.lock()) {
    const ExitHandler handler = exit_handlers.back();
    exit_handlers.pop_back();
    lock.unlock();
    handler.function(handler.argument);
  }
}

}  // namespace

void HookExit() {
  if (!exit_is_hooked.exchange(true)) _crt_atexit(RunExitHandlers);
}

bool AddExitHandler(System::Handler handler, void* argument, void* owner) {
  HookExit();
  try {
    const std::lock_guard lock(exit_mutex);
    exit_handlers.push_back({handler, argument, owner});
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void RemoveExitHandlers(void* owner) {
  const std::lock_guard lock(exit_mutex);
  std::erase_if(exit_handlers, [&](const ExitHandler& handler) { return handler.owner == owner; });
}

}  // namespace orclink::os::windows
