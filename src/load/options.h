#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/name_table.h"

namespace orclink::load {

class Arena;
class Instance;

struct NamedModule {
  Instance* instance = nullptr;
  size_t words_before = SIZE_MAX;  // How many words of `libraries` come before the module.
};

// What a module keeps of its caller's options.
struct Options {
  std::string name;
  // Other modules whose definitions this module may use. They stay loaded for as long as it does.
  std::vector<NamedModule> modules;
  // Gives the caller's address for a name. The function may be empty, and is kept for as long as
  // the module's code can run.
  std::function<std::optional<uint64_t>(Name)> find_symbol;
  // False if `find_symbol` may run only during a link. An interpreter's function, for one, cannot
  // answer a dlsym in an exit handler. dlsym then sees only the answers that links have had.
  bool dlsym_may_ask = true;
  bool grows = false;
  std::shared_ptr<Arena> arena;  // Null for the process's shared arena.
};

}  // namespace orclink::load
