#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace orclink_llvm {

struct Options {
  int64_t opt_level = 2;
  std::optional<std::string> cpu;  // "native" or a CPU's name; else each function's own.
  std::optional<std::string> cache_dir;
  std::optional<int64_t> threads;  // Else one for each core that the process may use.
};

}  // namespace orclink_llvm
