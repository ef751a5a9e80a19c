// Uses everything that ties a module to the process: statics, atexit, a thread-local, exceptions.
#include <cstdlib>

#include "loaded_code.h"

namespace {

const Counted static_object(Event::kStatic);
int64_t factor = 0;

[[gnu::constructor]] void Construct() {
  factor = 2;
  StressCount(Event::kAtExit, 1);
  std::atexit([] { StressCount(Event::kAtExit, -1); });
}

[[gnu::noinline]] void PassThrow(int64_t value) {
  const Counted clean_up(Event::kCleanUp);
  StressThrow(value);
}

int64_t TwiceByThreadLocal(int64_t value) {
  thread_local const Counted held(Event::kThreadLocal);
  return factor * value;
}

}  // namespace

int64_t TwiceByThrow(int64_t value) {
  try {
    PassThrow(value);
  } catch (int64_t thrown) {
    return factor * thrown;
  }
  return -1;
}

STRESS_VISIBLE int64_t PlainTwice(int64_t value) { return TwiceByThrow(value); }

STRESS_EXPORT(twice, TwiceByThrow(x))
STRESS_EXPORT(touch_thread, TwiceByThreadLocal(x))
