// Symbols' names as messages show them: on one line, and of a length in proportion to the name's.
#include <algorithm>

#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace orclink;
  const std::string_view name = fuzzing::AsText(data, size);
  const std::string shown = Demangled(name);
  fuzzing::Require(std::ranges::none_of(shown, [](unsigned char byte) { return byte < ' '; }));
  fuzzing::Require(Printable(shown) == shown && shown.size() <= kKiB * size);
  const auto [left, right] = Split(name, ' ');
  fuzzing::Require(EditDistance(left, right, 3) == EditDistance(right, left, 3));
  return 0;
}
