#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>

#include "compiler/options.h"

namespace orclink_llvm {

// The most threads that a compile may use at once.
size_t ThreadLimit(const Options& options);

// Runs `work` on each of `count` new threads, waits for them to end, and rethrows an exception of
// theirs. LLVM recurses along chains in its input, so their stacks grow with `ir_bytes`; the
// caller's may be small. If the system refuses threads, fewer run, or the caller does the work.
void RunOnThreads(size_t count, size_t ir_bytes, llvm::function_ref<void()> work);

// Runs `work` on this thread if its stack has ample room for that much IR, and otherwise on a new
// one. A new thread starts on another core, with cold caches, which can add half to a small
// compile.
void RunWithEnoughStack(size_t ir_bytes, llvm::function_ref<void()> work);

}  // namespace orclink_llvm
