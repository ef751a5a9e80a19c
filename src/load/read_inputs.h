#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/inputs.h"

namespace orclink::load {

// An object or an archive.
struct Source {
  std::string name;  // The path, unless there are bytes.
  std::optional<std::string_view> bytes;
  bool is_whole_archive = false;
};

// Reads and checks them. Without `copies_bytes`, the result points into the callers' bytes.
format::Inputs ReadInputs(std::span<const Source> sources, bool copies_bytes);

// A link checks relocations as it reads them. This is for a caller that must know sooner.
void CheckRelocations(const format::Inputs& inputs);

}  // namespace orclink::load
