// The TLS directory, thread-locals with constructors or destructors, and guards of function
// statics.
#include "tables.h"

using Callback = void (*)(void* module, Reason reason, void*);
TABLE_BOUNDS(Callback, callbacks, ".CRT$XL");
TABLE_BOUNDS(Function, initializers, ".CRT$XD");

struct Destructor {
  Function function;
  Destructor* older;
};
static thread_local Destructor* newest_destructor;

static void RunDestructors(void*, Reason reason, void*) {
  if (reason != kThreadDetach && reason != kProcessDetach) return;
  while (Destructor* destructor = newest_destructor) {
    newest_destructor = destructor->older;
    destructor->function();
    delete destructor;
  }
}

extern "C" {

void Sleep(unsigned long milliseconds);

[[gnu::section(".tls")]] char _tls_start = 0;
[[gnu::section(".tls$ZZZ")]] char _tls_end = 0;
unsigned _tls_index;
// The linker makes this the TLS directory.
extern const void* const _tls_used[5] = {&_tls_start, &_tls_end, &_tls_index, &callbacks_first + 1,
                                         nullptr};

thread_local bool __tls_guard;

void __dyn_tls_init(void*, Reason reason, void*) {
  if (reason != kThreadAttach || __tls_guard) return;
  __tls_guard = true;
  _initterm(&initializers_first, &initializers_last);
}

void __dyn_tls_on_demand_init() { __dyn_tls_init(nullptr, kThreadAttach, nullptr); }

int __tlregdtor(Function function) {
  newest_destructor = new Destructor{function, newest_destructor};
  return 0;
}

// Compiled code calls the header while guard > _Init_thread_epoch, and runs the initializer if the
// guard is -1 afterwards. The epoch is fixed, and doubles as "done".
enum : int { kUntouched = 0, kRunning = -1, kDone = -0x7fffffff - 1 };
thread_local int _Init_thread_epoch = kDone;

void _Init_thread_header(int* guard) {
  for (;; Sleep(0)) {
    int seen = kUntouched;
    if (__atomic_compare_exchange_n(guard, &seen, kRunning, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_ACQUIRE) ||
        seen != kRunning) {
      return;
    }
  }
}
void _Init_thread_footer(int* guard) { __atomic_store_n(guard, kDone, __ATOMIC_RELEASE); }
void _Init_thread_abort(int* guard) { __atomic_store_n(guard, kUntouched, __ATOMIC_RELEASE); }

}  // extern "C"

[[gnu::section(".CRT$XLC"), gnu::used]] static const Callback on_attach = __dyn_tls_init;
[[gnu::section(".CRT$XLD"), gnu::used]] static const Callback on_detach = RunDestructors;
