// Windows on x86-64.
#include "os/system.h"

#include <vector>

#include "format/coff/coff.h"
#include "os/debugging.h"
#include "os/host_scope.h"
#include "os/pages.h"
#include "os/reservation.h"
#include "os/runtime.h"
#include "os/threads.h"
#include "os/windows/builtins.h"
#include "os/windows/host_scope.h"
#include "os/windows/reservation.h"

namespace orclink::os {
namespace {

constinit const format::coff::CoffFormat kCoff;

}  // namespace

using namespace windows;

void Initialize(void (* /*in_forked_child*/)()) { loader_lock = new LoaderLock; }

const format::Format& ObjectFormat() { return kCoff; }

std::unique_ptr<Reservation> Reserve(const ReservationRequest& request) {
  return ReserveAddressSpace(request);
}

uint64_t CodeSizeForFrames(uint64_t count) {
  return (count + kFramesPerPage - 1) / kFramesPerPage * PageSize();
}

void ReleaseDropped(bool /*everything*/) { CloseDroppedCarriers(); }

std::unique_ptr<HostScope> NameLibraries(const LibraryWords& words) {
  return std::make_unique<WindowsScope>(words);
}

std::optional<uint64_t> FindInRuntimes(Name name) {
  const auto symbol = FindInRuntimeDlls(std::string(name.text()));
  return symbol ? std::optional(symbol->address) : std::nullopt;
}

std::string FindDefiningLibrary(std::string_view name) {
  const auto symbol = FindInLoadedDlls(std::string(name), /*includes_private=*/true);
  return symbol ? PathOf(symbol->dll) : "";
}

bool IsAllocatorFunction(Name /*name*/) { return false; }

std::vector<Builtin> ListBuiltins() {
  std::vector<Builtin> builtins;
  for (const auto add : {AddArithmetic, AddCodeChecks, AddCxxRuntime, AddDebugChecks,
                         AddInlineFunctions, AddStartup, AddStaticGuards, AddStlFilesystem,
                         AddStlHelpers, AddStlStacktrace, AddStlText, AddVectorMath}) {
    add(builtins);
  }
  return builtins;
}

bool IsArithmeticHelper(std::string_view name) { return name == "__chkstk"; }

// For the static part of Microsoft's C++ library that is not among the builtins.
std::string HelperArchivePath() { return FindArchive("msvcprt.lib", {}); }

void RunConstructor(uint64_t address) { AsPointer<void (*)()>(address)(); }

std::string NameHostFunction(uint64_t /*address*/) { return ""; }

std::string NameFileHolding(uint64_t address) {
  void* dll = nullptr;
  return RtlPcToFileHeader(AsPointer(address), &dll) ? PathOf(static_cast<HMODULE>(dll)) : "";
}

// RtlCaptureStackBackTrace may stop at the first frame that lies in no DLL.
std::vector<uint64_t> WalkStack() {
  constexpr size_t kMostFrames = 512;
  CONTEXT frame{};
  RtlCaptureContext(&frame);
  std::vector<uint64_t> addresses;
  while (frame.Rip != 0 && addresses.size() < kMostFrames) {
    addresses.push_back(frame.Rip - 1);
    DWORD64 base = 0;
    RUNTIME_FUNCTION* function = RtlLookupFunctionEntry(frame.Rip, &base, nullptr);
    if (!function) break;  // A function that has made a call has a record.
    void* handler_data = nullptr;
    DWORD64 stack_frame = 0;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, frame.Rip, function, &frame, &handler_data,
                     &stack_frame, nullptr);
  }
  return addresses;
}

}  // namespace orclink::os
