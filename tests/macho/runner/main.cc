// The program behind scripts/run-macho: links its files as one module, calls `int NAME(void)` and
// prints the result. The module may use the C and C++ runtimes, TVM-FFI and <orclink/core.h>.
#include <orclink/orclink.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <vector>

#if defined(__APPLE__)
[[gnu::visibility("default")]] thread_local int runner_thread_local = 11;  // See lib_system.cc.
#endif

namespace {

// These three take the place of TVM's runtime, whose tvm/runtime/c_backend_api.h describes them.
struct ParallelGroup {
  void* barrier;
  int32_t task_count;
};

int ParallelLaunch(int (*task)(int, ParallelGroup*, void*), void* data, int task_count) {
  ParallelGroup group{nullptr, task_count > 0 ? task_count : 4};
  std::vector<std::future<int>> results(group.task_count);
  for (int index = 0; index < group.task_count; ++index) {
    results[index] = std::async(std::launch::async, task, index, &group, data);
  }
  return std::ranges::all_of(results, [](auto& result) { return result.get() == 0; }) ? 0 : -1;
}

void* AllocWorkspace(int /*device_type*/, int /*device*/, uint64_t size) {
  return std::aligned_alloc(64, (size + 63) / 64 * 64);
}

int FreeWorkspace(int /*device_type*/, int /*device*/, void* workspace) {
  std::free(workspace);
  return 0;
}

void Provide(const char* slot, auto* function) {
  TVMFFIEnvModRegisterContextSymbol(slot, reinterpret_cast<void*>(function));
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::fputs("usage: run-macho NAME FILE...\n", stderr);
    return 2;
  }
  Provide("__TVMBackendParallelLaunch", ParallelLaunch);
  Provide("__TVMBackendAllocWorkspace", AllocWorkspace);
  Provide("__TVMBackendFreeWorkspace", FreeWorkspace);
  try {
    const auto module = orclink::Load(std::vector<orclink::Input>(words + 2, words + count));
    std::printf("%d\n", reinterpret_cast<int (*)()>(orclink::Address(module, words[1]))());
  } catch (const tvm::ffi::Error& error) {
    std::fprintf(stderr, "%s: %s\n", error.kind().c_str(), error.message().c_str());
    return 1;
  }
}
