#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/options.h"

namespace orclink_llvm {

// A folder of the objects that IR compiles to, on this host and with these options. The cache only
// saves time, so no failure of it is an error. Threads may share it.
class ObjectCache {
 public:
  // A user's module is optimised before it is compiled, and a part of one is not.
  enum class Input : uint8_t { kModule, kPart };

  ObjectCache(const std::string& folder, const Options& options);

  [[nodiscard]] std::string Key(Input kind, std::string_view ir) const;

  // Returns nothing if the entry is absent, unreadable or damaged.
  [[nodiscard]] std::optional<std::string> Read(const std::string& key) const;

  // Replaces the entry atomically.
  void Write(const std::string& key, std::string_view object) const;

  // Now and then, removes old entries.
  void Prune() const;

 private:
  [[nodiscard]] std::string PathOf(const std::string& key) const;

  std::string folder_;
  std::string settings_;
};

}  // namespace orclink_llvm
