#pragma once

#include <string>
#include <string_view>

namespace orclink_llvm {

bool IsBitcode(std::string_view ir);

// Returns bitcode as text, which a child process makes of it. Throws std::invalid_argument, which
// starts with `name`, if it is damaged.
std::string BitcodeToText(std::string_view bitcode, const std::string& name);

}  // namespace orclink_llvm
