// What /proc says of this process.
#pragma once

#include <string>
#include <string_view>

#include "support/address_range.h"
#include "support/utility.h"

namespace orclink::os {

// Empty if it cannot be read.
std::string ReadProcFile(const char* path);

struct Mapping {
  AddressRange range;
  uint64_t device = 0;
  uint64_t inode = 0;
  bool is_main_stack = false;
};

// In order of address. It allocates nothing, so it works when memory has run out.
void ForEachMapping(FunctionRef<void(const Mapping&)> visit);

}  // namespace orclink::os
