// Needs stateful.cc, so alone it fails to link. The program gives each copy its own number.
#include "loaded_code.h"

namespace {
const Counted static_object(Event::kStatic);
}  // namespace

STRESS_EXPORT(part_NNNNNNNN, TwiceByThrow(x))
