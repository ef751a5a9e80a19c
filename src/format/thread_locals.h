// What the linker and the system tell each other about thread-locals.
//
// Each image's thread-locals form one block, of which every thread gets a copy. The system decides
// where those copies lie, so code finds a variable through values that only the system knows:
//
//   Referent               Access model      Value
//   kTlsIndexEntry         general dynamic   GOT entries that a run-time call turns into an address
//   kTlsDescriptorEntry    descriptors       GOT entries that hold such a function and its argument
//   kTlsBlockEntry         local dynamic     the same as the first, for the start of a block
//   kTlsBlockOffset        local dynamic     the variable's distance from that start
//   kTlsThreadOffsetEntry  initial exec      a GOT entry with its distance from the thread pointer
//   kTlsThreadOffset       local exec        that distance itself
//
// The linker lists the values that it needs in a TlsPlan, and the system fills them in.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/object.h"

namespace orclink::format {

// An image's block, as the system knows it. Each system's thread_locals file defines this, and
// destroying it gives the block up.
struct TlsBlock;

struct TlsPlan {
  // A block that the image refers to: another image's (`block`), the block of a host's variable
  // (`host_symbol`), or the image's own if neither is set.
  struct Use {
    TlsBlock* block = nullptr;
    std::string_view host_symbol;
    bool needs_block_offset = false;
    bool needs_thread_offset = false;
    uint64_t block_offset = 0;   // Answer: from the block that kTlsBlockEntry finds.
    uint64_t thread_offset = 0;  // Answer: from the thread pointer.
  };
  static constexpr uint32_t kLocalDynamicBlock = UINT32_MAX;

  struct Entry {
    Referent referent = Referent::kNothing;
    uint32_t use = 0;  // An index in `uses`, or kLocalDynamicBlock.
    uint64_t offset = 0;
    std::array<uint64_t, 2> words = {};  // Answer: what the GOT must hold.
  };

  bool empty() const { return !has_block && uses.empty() && entries.empty(); }

  // The image's own block: `size` bytes, which are `initial_values` and then zeros.
  bool has_block = false;
  std::vector<char> initial_values;
  uint64_t size = 0;
  uint64_t alignment = 1;

  std::vector<Use> uses;
  std::vector<Entry> entries;
};

}  // namespace orclink::format
