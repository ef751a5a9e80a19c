#pragma once

#include <optional>
#include <string>

namespace orclink_llvm {

// Parses and verifies `text` as the library will, so that damage which crashes those steps crashes
// this process instead. Returns a fault that the verifier would miss, if it finds one.
std::optional<std::string> Examine(const std::string& text);

}  // namespace orclink_llvm
