// Takes TwiceByThrow from another module, or from the program.
#include <cstdlib>

#include "loaded_code.h"

namespace {

// What a module depends on must still work while its destructors run.
const struct LastCall : Counted {
  LastCall() : Counted(Event::kStatic) {}
  ~LastCall() {
    if (TwiceByThrow(21) != 42) std::abort();
  }
} last_call;

}  // namespace

STRESS_VISIBLE int64_t PlainTwice(int64_t value) { return TwiceByThrow(value); }

STRESS_EXPORT(twice, TwiceByThrow(x))
