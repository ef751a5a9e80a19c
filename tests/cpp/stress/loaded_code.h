// What the stress program and the objects that it loads agree on.
#pragma once

#include <tvm/ffi/c_api.h>

#include <cstdint>

// The program counts these, and each kind must be matched by its opposite in the end.
enum class Event : uint8_t { kStatic, kAtExit, kThreadLocal, kCleanUp, kCount };

#define STRESS_VISIBLE extern "C" [[gnu::visibility("default")]]

STRESS_VISIBLE void StressCount(Event event, int change);
STRESS_VISIBLE void StressThrow(int64_t value);

// stateful.cc defines it, and others need it.
[[gnu::visibility("default")]] int64_t TwiceByThrow(int64_t value);

class Counted {
 public:
  explicit Counted(Event event) : event_(event) { StressCount(event_, 1); }
  ~Counted() { StressCount(event_, -1); }

 private:
  Event event_;
};

// Defines an FFI function from an integer, `x`, to an integer.
#define STRESS_EXPORT(name, value)                                                                \
  STRESS_VISIBLE int __tvm_ffi_##name(void*, const TVMFFIAny* args, int32_t, TVMFFIAny* result) { \
    const int64_t x = args[0].v_int64;                                                            \
    *result = {.type_index = kTVMFFIInt, .zero_padding = 0, .v_int64 = (value)};                  \
    return 0;                                                                                     \
  }
