#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace orclink::format::elf {

// The files and -l options in a script that stands in for a library, such as libm.so's
// "GROUP ( libm.so.6 AS_NEEDED ( libmvec.so.1 ) )". Nothing if it is not such a script.
std::optional<std::vector<std::string>> ReadLinkerScript(std::string_view text);

}  // namespace orclink::format::elf
