#include "compiler/threads.h"

#include <llvm/Support/MathExtras.h>
#include <llvm/Support/Threading.h>
#include <llvm/Support/thread.h>
#include <pthread.h>

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <vector>

#include "compiler/guard.h"

namespace orclink_llvm {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

// Address space only: pages are touched as far as LLVM recurses.
unsigned StackBytes(size_t recursion_bytes) {
  return std::min<uint64_t>(llvm::alignTo(16 * kMebibyte + recursion_bytes, kMebibyte),
                            1024 * kMebibyte);
}

// 0 if that is unknown, as it is on a coroutine's stack.
size_t StackBytesLeft() {
  thread_local void* lowest = nullptr;  // Kept, since for the main thread glibc reads /proc.
  thread_local size_t size = 0;
#ifdef __linux__
  if (pthread_attr_t attributes;
      size == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
#endif
  const size_t left =
      reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<uintptr_t>(lowest);
  return left < size ? left : 0;
}

}  // namespace

// A level of recursion takes up to about 350 bytes. In a chain of definitions each is a dozen bytes
// of text, but in a chain of nested ones it is a pair of brackets.
size_t StackForRecursion(std::string_view ir) {
  const size_t brackets = std::ranges::count_if(
      ir, [](char c) { return c == '{' || c == '(' || c == '[' || c == '<'; });
  return 32 * ir.size() + 512 * brackets;
}

size_t ThreadLimit(const Options& options) {
  const size_t cores = llvm::hardware_concurrency().compute_thread_count();
  return options.threads ? *options.threads : cores;
}

void RunOnThreads(size_t count, size_t recursion_bytes, llvm::function_ref<void()> work) {
  std::vector<std::exception_ptr> errors(count);
  std::vector<llvm::thread> threads;
  threads.reserve(count);
  try {
    // To LLVM, a thread that cannot start is a fatal error.
    RunGuarded([&] {
      for (std::exception_ptr& error : errors) {
        threads.emplace_back(std::optional(StackBytes(recursion_bytes)), [&work, &error] {
          try {
            work();
          } catch (...) {
            error = std::current_exception();
          }
        });
      }
    });
  } catch (const std::runtime_error&) {
    if (threads.empty()) work();
  }
  for (llvm::thread& thread : threads) thread.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void RunWithEnoughStack(size_t recursion_bytes, llvm::function_ref<void()> work) {
  if (StackBytesLeft() >= 4 * kMebibyte + recursion_bytes) return work();
  RunOnThreads(1, recursion_bytes, work);
}

}  // namespace orclink_llvm
