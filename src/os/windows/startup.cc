#include "os/windows/startup.h"

#include <algorithm>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <new>
#include <ranges>
#include <utility>
#include <vector>

#include "os/runtime.h"
#include "os/windows/builtins.h"
#include "os/windows/thread_locals.h"

extern "C" int _crt_at_quick_exit(void (*handler)());

namespace orclink::os::windows {
namespace {

// ---- TLS callbacks and DllMain ----

struct Listener {
  bool Tell(DWORD reason) const {
    return AsPointer<BOOL (*)(uint64_t, DWORD, void*)>(function)(image_base, reason, nullptr);
  }

  ModuleServices* module;
  uint64_t image_base;
  uint64_t function;
};

std::mutex& listeners_mutex = *new std::mutex;
auto& listeners = *new std::list<Listener>;

void AtExitOf(ModuleServices& module, Handler handler, void* argument) {
  if (!module.AtExit(handler, argument)) throw std::bad_alloc();
}

void StopListening(void* listener) {
  const std::lock_guard lock(listeners_mutex);
  listeners.remove_if([&](const Listener& known) { return &known == listener; });
}

// The listener is told of threads starting and ending until the module's earlier exit handlers run.
Listener& Listen(Listener listener) {
  std::list<Listener> added = {listener};
  AtExitOf(*listener.module, StopListening, &added.front());
  const std::lock_guard lock(listeners_mutex);
  listeners.splice(listeners.end(), added);
  return listeners.back();
}

void TellOfUnload(void* listener) { static_cast<Listener*>(listener)->Tell(DLL_PROCESS_DETACH); }

void TellOfThread(DWORD reason) {
  std::vector<std::pair<Listener, std::shared_ptr<void>>> held;
  {
    const std::lock_guard lock(listeners_mutex);
    held.reserve(listeners.size());
    for (const Listener& listener : listeners)
      held.emplace_back(listener, listener.module->KeepLoaded());
  }
  for (const auto& [listener, module] : held) {
    if (module) listener.Tell(reason);
  }
}

// ---- Thread-locals' constructors and destructors ----

struct PendingDestructor {
  void (*function)();
  std::shared_ptr<void> module;
  PendingDestructor* older;
};
constinit thread_local PendingDestructor* newest_destructor = nullptr;

int AtThreadExit(void (*destructor)(), ModuleServices* module) {
  HookExit();
  newest_destructor = new PendingDestructor{destructor, module->KeepLoaded(), newest_destructor};
  return 0;
}

void ConstructThreadLocals(void* /*unused*/, ModuleServices* module) {
  for (const auto* block : module->ListThreadLocalBlocks()) ConstructOnThisThread(*block);
}

void ConstructThreadLocalsAtStart(void* /*image_base*/, DWORD reason, void* /*reserved*/,
                                  ModuleServices* module) {
  if (reason == DLL_THREAD_ATTACH) ConstructThreadLocals(nullptr, module);
}

// ---- Exit handlers ----

int AtExit(Handler handler, ModuleServices* module) {
  return module->AtExit(handler, nullptr) ? 0 : -1;
}

auto OnExit(Handler handler, ModuleServices* module) {
  return AtExit(handler, module) == 0 ? handler : nullptr;
}

void RunTerminators(void* list) {
  const std::unique_ptr<std::vector<uint64_t>> functions(static_cast<std::vector<uint64_t>*>(list));
  for (const uint64_t function : *functions) AsPointer<void (*)()>(function)();
}

// The handler cannot be taken back, so its module stays for good.
int AtQuickExit(void (*handler)(), ModuleServices* module) {
  new std::shared_ptr<void>(module->KeepLoaded());
  return _crt_at_quick_exit(handler);
}

}  // namespace

void DestroyThreadLocals(bool is_exit) {
  while (PendingDestructor* pending = newest_destructor) {
    newest_destructor = pending->older;
    pending->function();
    if (!is_exit) delete pending;
  }
}

void AddStartup(std::vector<Builtin>& builtins) {
  builtins.insert(builtins.end(),
                  {
                      {"atexit", AsAddress(AtExit), 1},
                      {"_onexit", AsAddress(OnExit), 1},
                      {"at_quick_exit", AsAddress(AtQuickExit), 1},
                      {"__tlregdtor", AsAddress(AtThreadExit), 1},
                      {"__dyn_tls_on_demand_init", AsAddress(ConstructThreadLocals), 1},
                      {"__dyn_tls_init", AsAddress(ConstructThreadLocalsAtStart), 3},
                  });
}

}  // namespace orclink::os::windows

void orclink::os::StartImage(ModuleServices& module, uint64_t image_base,
                             std::span<const format::Callback> callbacks,
                             FunctionRef<void()> run_constructors) {
  using namespace windows;
  const auto functions_in = [&](std::string_view table) {
    std::vector<uint64_t> functions;
    for (const format::Callback& callback : callbacks) {
      if (callback.table.starts_with(table)) functions.push_back(callback.address);
    }
    return functions;
  };
  if (std::vector<uint64_t> constructors = functions_in(".CRT$XD"); !constructors.empty()) {
    const auto blocks = module.ListThreadLocalBlocks();
    if (blocks.empty()) Fail("it has constructors for thread-locals, but no thread-locals");
    blocks.back()->constructors = std::move(constructors);
  }
  // Handlers run newest first, so the terminators are registered first. Their list is filled in
  // only once the constructors have run.
  std::vector<uint64_t> terminators = functions_in(".CRT$XP");
  std::ranges::copy(functions_in(".CRT$XT"), std::back_inserter(terminators));
  std::vector<uint64_t>* armed = nullptr;
  if (!terminators.empty()) {
    auto list = std::make_unique<std::vector<uint64_t>>();
    AtExitOf(module, RunTerminators, list.get());
    armed = list.release();
  }
  for (const auto& [table, options] : {std::pair{"__local_stdio_printf_options", kPrintOptions},
                                       {"__local_stdio_scanf_options", kScanOptions}}) {
    for (const uint64_t function : functions_in(table))
      *AsPointer<uint64_t* (*)()>(function)() |= options;
  }
  std::vector<Listener*> own_listeners;
  for (const uint64_t function : functions_in(".CRT$XL")) {
    own_listeners.emplace_back(&Listen({&module, image_base, function}))->Tell(DLL_PROCESS_ATTACH);
  }
  for (const uint64_t function : functions_in(".CRT$XI")) {
    if (const int status = AsPointer<int (*)()>(function)())
      Fail("an initialiser in .CRT$XI returned ", status);
  }
  run_constructors();
  if (armed) *armed = std::move(terminators);
  for (const uint64_t function : functions_in("DllMain")) {
    if (!own_listeners.emplace_back(&Listen({&module, image_base, function}))
             ->Tell(DLL_PROCESS_ATTACH)) {
      Fail("its DllMain returned FALSE");
    }
  }
  for (Listener* listener : own_listeners | std::views::reverse)
    AtExitOf(module, TellOfUnload, listener);
}

// The system tells only DLLs of threads starting and ending, so orclink forwards that to images.
extern "C" BOOL WINAPI DllMain(HINSTANCE dll, DWORD reason, void* /*reserved*/) {
  using namespace orclink::os::windows;
  if (reason == DLL_PROCESS_ATTACH) {
    // Loaded code and the C runtime's exit list point into this DLL.
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       reinterpret_cast<wchar_t*>(dll), &dll);
  } else if (reason != DLL_PROCESS_DETACH) {
    if (reason == DLL_THREAD_DETACH) DestroyThreadLocals(/*is_exit=*/false);
    TellOfThread(reason);
  }
  return TRUE;
}
