// Thread-locals, as compilers for Windows use them.
//
// Each thread has a table of blocks, one for each DLL. Code finds its own block by `_tls_index`,
// and adds an offset. There is one index for a whole image, so an image can use only one block: its
// own, or that of an image that it refers to.
//
// Compiled code also expects two of the C runtime's variables in that block, so every block here
// has them. Most C++ needs no other thread-locals, and then uses orclink's own block, which saves
// making a carrier.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "format/thread_locals.h"
#include "os/windows/carrier.h"

struct orclink::format::TlsBlock : std::enable_shared_from_this<TlsBlock> {
  // The image's variables start at `image_offset`, after the C runtime's.
  TlsBlock(std::string_view initial_values, uint64_t size, uint64_t alignment,
           uint64_t image_offset)
      : carrier(initial_values, size, alignment), image_offset(image_offset) {}

  const os::windows::Carrier carrier;
  const uint64_t image_offset;
  std::vector<uint64_t> constructors;  // Set before any of the image's code runs.
};

namespace orclink::os::windows {

// See static_guards.cc.
constexpr int32_t kStaticIsReady = INT32_MIN;

// Runs the block's constructors on this thread, unless the thread has run them.
void ConstructOnThisThread(const format::TlsBlock& block);

bool IsRuntimeThreadLocal(std::string_view name);

// Fills in the plan's answers, and returns the block that the image uses, or null for orclink's.
std::shared_ptr<format::TlsBlock> ChooseThreadBlock(format::TlsPlan& plan);

}  // namespace orclink::os::windows
