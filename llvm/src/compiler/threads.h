#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>
#include <string_view>

#include "compiler/options.h"

namespace orclink_llvm {

// The most threads that a compile may use at once.
size_t ThreadLimit(const Options& options);

// LLVM recurses along chains in its input. This is how much stack that may take, for IR as text.
size_t StackForRecursion(std::string_view ir);

// Runs `work` on each of `count` new threads with that much stack to spare, waits for them to end,
// and rethrows an exception of theirs. If the system refuses threads, fewer run, or the caller does
// the work.
void RunOnThreads(size_t count, size_t recursion_bytes, llvm::function_ref<void()> work);

// Runs `work` on this thread if its stack has room, and otherwise on a new one. A new thread starts
// on another core, with cold caches, which can add half to a small compile.
void RunWithEnoughStack(size_t recursion_bytes, llvm::function_ref<void()> work);

}  // namespace orclink_llvm
