#include "os/linux/system.h"

#include <cxxabi.h>
#include <sys/mman.h>

namespace orclink::os {

System& System::Create(std::function<void()> in_forked_child) {
  return *new LinuxSystem(std::move(in_forked_child));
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
