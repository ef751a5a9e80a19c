// The least that a module can be: one page of code and a word of data.
#include <tvm/ffi/c_api.h>

#ifndef STORAGE
#define STORAGE static
#endif

STORAGE int64_t counter;

// Hidden, or the .so would call it through its PLT, and lose by that.
extern "C" [[gnu::noinline, gnu::visibility("hidden")]] void Count() {
  ++counter;
  asm volatile("" ::: "memory");
}

extern "C" int __tvm_ffi_run(void* /*self*/, const TVMFFIAny* args, int32_t count,
                             TVMFFIAny* /*result*/) {
  for (int64_t left = count > 0 ? args[0].v_int64 : 1; left > 0; --left) Count();
  return 0;
}
