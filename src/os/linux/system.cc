#include "os/linux/system.h"

#include <cxxabi.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>

#include <csetjmp>
#include <cstring>

namespace orclink::os {
namespace {

thread_local std::jmp_buf* after_removal = nullptr;

}  // namespace

System& System::Create(std::function<void()> in_forked_child) {
  return *new LinuxSystem(std::move(in_forked_child));
}

// It cannot call PosixSystem's, whose ForkDelay the jump from EndRemoval would leave in force.
void LinuxSystem::RemoveHandlers(void* owner) {
  const ForkDelay delay;
  std::jmp_buf here;
  after_removal = &here;
  if (setjmp(here) == 0) abi::__cxa_finalize(owner);
}

// __cxa_finalize ends by locking the list of fork handlers, with exit's list still locked. Before
// 2.36, fork holds the first lock while it waits for us, so the child would inherit the second
// (glibc bug 27054). Neither is held while a handler runs, so a jump from there avoids that step.
void LinuxSystem::EndRemoval() {
  if (strverscmp(gnu_get_libc_version(), "2.36") < 0) std::longjmp(*after_removal, 1);
}

void SealCode(AddressRange pages) {
  Protect(pages, Access::kReadExecute);
  SynchronizeInstructionFetch(pages);
}

bool Discard(AddressRange pages) {
  return pages.empty() || madvise(AsPointer(pages.begin), pages.size(), MADV_DONTNEED) == 0;
}

void RethrowIfThreadIsEnding() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller is still handling it.
  }
}

}  // namespace orclink::os
