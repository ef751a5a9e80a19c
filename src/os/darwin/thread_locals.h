// Thread-locals that need nothing of the system but one pthread key.
//
// Every image with thread-locals has a number, and every thread has a table from those numbers to
// its copies of the blocks. A copy is made when the thread first touches the block, and is freed
// when the thread ends or the image is unloaded. One key serves all images, because macOS has only
// about 500.
//
// Code reaches a variable through a descriptor, to which its GOT points: a function, which it calls
// with the descriptor's address, and data for that function's use.
#pragma once

#include <cstdint>
#include <memory>

#include "os/host_scope.h"

namespace orclink::os {

struct ThreadLocalDescriptor {
  uint64_t function;
  uint32_t offset;
  uint32_t block_number;
};

// A thread's copies. The descriptors' function reads `count` and `copies` directly.
struct ThreadTable {
  uint64_t count = 0;
  char** copies = nullptr;
};

// Call it once, before CreateDescriptors.
void StartThreadLocals();

// The result owns the descriptors, and the image's block if it has one.
std::shared_ptr<format::TlsBlock> CreateDescriptors(format::TlsPlan& plan, HostScope& host);

extern "C" {
// What a descriptor points to. It has a calling convention of its own: see arm64_descriptors.cc.
[[gnu::visibility("hidden")]] void orclink_descriptor_function();
// This thread's table, or null. It is only a quicker way to the pthread key's value.
[[gnu::visibility("hidden")]] extern thread_local constinit ThreadTable* orclink_thread_table;
// The variable's address on this thread. It ends the process if there is no memory for the copy,
// as dyld and glibc do, since the caller cannot be told.
[[gnu::visibility("hidden")]] void* orclink_find_thread_local(
    const ThreadLocalDescriptor* descriptor) noexcept;
}

}  // namespace orclink::os
