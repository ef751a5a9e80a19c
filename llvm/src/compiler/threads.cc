#include "compiler/threads.h"

#include <llvm/Support/MathExtras.h>
#include <llvm/Support/Threading.h>
#include <llvm/Support/thread.h>

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <vector>

#include "compiler/guard.h"

namespace orclink_llvm {
namespace {

// Address space only: pages are touched as far as LLVM recurses.
unsigned StackBytes(size_t ir_bytes) {
  constexpr size_t kMebibyte = size_t{1} << 20;
  return std::min<uint64_t>(llvm::alignTo(16 * kMebibyte + 32 * ir_bytes, kMebibyte),
                            1024 * kMebibyte);
}

}  // namespace

size_t ThreadLimit(const Options& options) {
  const size_t cores = llvm::hardware_concurrency().compute_thread_count();
  return options.threads ? *options.threads : cores;
}

void RunOnThreads(size_t count, size_t ir_bytes, llvm::function_ref<void()> work) {
  std::vector<std::exception_ptr> errors(count);
  std::vector<llvm::thread> threads;
  threads.reserve(count);
  try {
    // To LLVM, a thread that cannot start is a fatal error.
    RunGuarded([&] {
      for (std::exception_ptr& error : errors) {
        threads.emplace_back(std::optional(StackBytes(ir_bytes)), [&work, &error] {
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

}  // namespace orclink_llvm
