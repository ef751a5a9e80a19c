#include "os/posix/portable/system.h"

#include <dlfcn.h>

#include <utility>

#include "os/posix/portable/thread_locals.h"

namespace orclink::os {

PortableSystem::PortableSystem(std::function<void()> in_forked_child)
    : PosixSystem(std::move(in_forked_child)) {
  StartThreadLocals(*this);
}

std::unique_ptr<format::TlsBlock> PortableSystem::CreateThreadLocals(format::TlsPlan& plan,
                                                                     HostScope& host,
                                                                     bool /*may_be_shared*/) {
  return CreateDescriptors(plan, host);
}

std::string PortableSystem::NameHostFunction(uint64_t address) {
  Dl_info found{};
  return dladdr(AsPointer(address), &found) && found.dli_sname ? Demangled(found.dli_sname) : "";
}

std::string PortableSystem::NameFileHolding(uint64_t address) {
  Dl_info found{};
  return dladdr(AsPointer(address), &found) ? found.dli_fname : "";
}

// What clang calls on its own for arm64-apple-macos: compiler-rt's part of libSystem, and Apple's
// forms of the mathematical functions and of memset.
bool PortableSystem::IsArithmeticHelper(std::string_view name) {
  constexpr std::string_view kNames =
      " __divti3 __modti3 __udivti3 __umodti3 __fixdfti __fixsfti __fixunsdfti __fixunssfti"
      " __floattidf __floattisf __floatuntidf __floatuntisf __muldc3 __mulsc3 __divdc3 __divsc3"
      " __powidf2 __powisf2 __chkstk_darwin __exp10 __exp10f __sincos_stret __sincosf_stret"
      " memset_pattern4 memset_pattern8 memset_pattern16 ";
  return Contains(kNames, Concat(" ", name, " "));
}

// dyld makes all images share one operator new and one operator delete. It leaves a library its own
// malloc. The forms that only return their argument are left out.
bool PortableSystem::IsAllocatorFunction(Name name) {
  const std::string_view text = name.text();
  if (text.starts_with("_Znwm") || text.starts_with("_Znam")) return !text.ends_with("Pv");
  return (text.starts_with("_ZdlPv") || text.starts_with("_ZdaPv")) && !text.ends_with("S_");
}

Error OutOfMemory(std::string_view action) {
  return Error(
      Concat("cannot ", action, ": out of memory or address space", DescribeMemoryLimits()),
      Error::Kind::kOutOfMemory);
}

}  // namespace orclink::os
