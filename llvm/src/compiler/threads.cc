#include "compiler/threads.h"

#include <llvm/Support/MathExtras.h>
#include <llvm/Support/Threading.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <exception>
#include <vector>

namespace orclink_llvm {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kGibibyte = size_t{1} << 30;

bool IsLimited(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

// Address space only: pages are touched as far as LLVM recurses. Where address space is limited,
// most of it is left for the heap.
size_t StackBytes(size_t recursion_bytes) {
  const size_t bytes = llvm::alignTo(16 * kMebibyte + recursion_bytes, kMebibyte);
  return IsLimited(RLIMIT_AS) || IsLimited(RLIMIT_DATA) ? std::min(bytes, kGibibyte) : bytes;
}

// llvm::thread takes no stack of 4 GiB or more, and std::thread no size at all.
struct Worker {
  bool Start(size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    const bool has_started = pthread_attr_setstacksize(&attributes, stack_bytes) == 0 &&
                             pthread_create(&thread, &attributes, Run, this) == 0;
    pthread_attr_destroy(&attributes);
    // Linux refuses a mapping that is larger than all of its memory.
    return has_started ||
           (stack_bytes > kGibibyte && Start(llvm::alignTo(stack_bytes / 2, kGibibyte)));
  }

  static void* Run(void* self) {
    Worker& worker = *static_cast<Worker*>(self);
    try {
      worker.work();
    } catch (...) {
      worker.error = std::current_exception();
    }
    return nullptr;
  }

  llvm::function_ref<void()> work;
  std::exception_ptr error = nullptr;
  pthread_t thread{};
};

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
  std::vector<Worker> workers(count, Worker{work});
  const size_t stack_bytes = StackBytes(recursion_bytes);
  size_t started = 0;
  while (started < count && workers[started].Start(stack_bytes)) ++started;
  if (started == 0) return work();
  for (size_t index = 0; index < started; ++index) pthread_join(workers[index].thread, nullptr);
  for (const Worker& worker : workers) {
    if (worker.error) std::rethrow_exception(worker.error);
  }
}

void RunWithEnoughStack(size_t recursion_bytes, llvm::function_ref<void()> work) {
  if (StackBytesLeft() >= 4 * kMebibyte + recursion_bytes) return work();
  RunOnThreads(1, recursion_bytes, work);
}

}  // namespace orclink_llvm
