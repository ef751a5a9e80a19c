// What os/macos is to a Mac, for AArch64 Linux: the host's half of os/posix/portable.
#include "os/posix/portable/system.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "os/posix/portable/frame_index.h"

// Mach-O code can use this as `extern __thread int runner_thread_local`, which starts as 11. As in a
// dylib, the symbol is a descriptor. Its function keeps every register, as the caller expects.
extern "C" {
thread_local int runner_variable = 11;
void RunnerVariableAddress();
[[gnu::visibility("default")]] void (*runner_thread_local)() = RunnerVariableAddress;
}
asm(R"(
    .text
    .p2align 2
RunnerVariableAddress:
    mrs x0, tpidr_el0
    add x0, x0, #:tprel_hi12:runner_variable
    add x0, x0, #:tprel_lo12_nc:runner_variable
    ret
)");

namespace orclink::os {
namespace {

class RunnerSystem final : public PortableSystem {
 public:
  explicit RunnerSystem(std::function<void()> in_forked_child)
      : PortableSystem(std::move(in_forked_child)) {}

  std::vector<void*> Runtimes() override { return {program_}; }
  void* MapForCode(void* hint, uint64_t size) override {
    void* pages = mmap(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? nullptr : pages;
  }
  bool IsThreadLocalDescriptor(const void* /*base*/, uint64_t address) override {
    return address == AsAddress(&runner_thread_local);
  }
  void AtThreadExit(Handler handler, void* argument) override {
    abi::__cxa_thread_atexit(handler, argument, &runner_thread_local);
  }
  bool IsMainThread() override { return gettid() == getpid(); }
  void RunConstructor(uint64_t address) override { AsPointer<void (*)()>(address)(); }

 private:
  void* const program_ = dlopen(nullptr, RTLD_NOW);
};

struct FrameBases {
  void* text;
  void* data;
  void* function;
};

}  // namespace

System& System::Create(std::function<void()> in_forked_child) {
  return *new RunnerSystem(std::move(in_forked_child));
}

void SealCode(AddressRange pages) {
  Protect(pages, Access::kReadExecute);
  __builtin___clear_cache(AsPointer(pages.begin), AsPointer(pages.end));
}

// It keeps the pages as they are, like a Mac whose kernel cannot clear them.
bool Discard(AddressRange pages) { return pages.empty(); }

void RethrowIfThreadIsEnding() {}

// libgcc's unwinder calls this for every frame, and this definition comes before its own. It reads
// the same bytes that os/macos hands to Apple's unwinder.
extern "C" [[gnu::visibility("default")]] const void* _Unwind_Find_FDE(void* address,
                                                                       FrameBases* bases) {
  static const auto next =
      reinterpret_cast<decltype(&_Unwind_Find_FDE)>(dlsym(RTLD_NEXT, "_Unwind_Find_FDE"));
  const Frame* frame = FindIndexedFrame(AsAddress(address));
  if (!frame) return next(address, bases);
  const AddressRange records = format::macho::RecordsOfFunction(frame->record);
  const char* fde = AsPointer(records.begin + 4 + ReadAs<uint32_t>(AsPointer(records.begin)));
  if (AsAddress(fde) + 4 + ReadAs<uint32_t>(fde) != records.end) std::abort();
  const auto function = ReadAs<uint64_t>(fde + 8);
  if (AsAddress(address) - function >= ReadAs<uint64_t>(fde + 16)) return nullptr;
  *bases = {nullptr, nullptr, AsPointer(function)};
  return fde;
}

}  // namespace orclink::os
