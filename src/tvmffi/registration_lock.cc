#include "tvmffi/registration_lock.h"

#include <algorithm>
#include <chrono>

#include "tvmffi/process.h"

namespace orclink::tvmffi {
namespace {

// The owner's constructor may be waiting for the very thread that wants the lock.
constexpr std::chrono::seconds kLongestWait(30);

bool Registers(std::string_view name) {
  return ConsumePrefix(name, "TVMFFI") &&
         (Contains(name, "Register") || Contains(name, "SetGlobal") || Contains(name, "OrAlloc"));
}

}  // namespace

RegistrationLock::RegistrationLock(load::Instance& instance, const load::Transaction& transaction) {
  // A constructor may get there through code in an earlier link, another module or a library.
  bool imports_one = std::ranges::any_of(
      instance.options().modules, [](const auto* module) { return module->may_register.load(); });
  transaction.link().ForEachImport(
      [&](Name name, const link::Import&, bool) { imports_one |= Registers(name.text()); });
  if (imports_one) instance.may_register = true;
  if (transaction.initializers().constructors.empty() ||
      !(instance.may_register || instance.host().LibrariesReferTo(
                                     [](std::string_view name, bool) { return Registers(name); })))
    return;

  Process& process = Process::Get();
  auto lock = process.system.Lock();
  uint64_t awaited = 0;
  auto deadline = std::chrono::steady_clock::time_point::max();
  while (process.registering_thread != 0 && process.ThreadExists(process.registering_thread)) {
    if (process.registering_thread == process.ThisThread()) return;
    if (std::exchange(awaited, process.registering_thread) != process.registering_thread)
      deadline = std::chrono::steady_clock::now() + kLongestWait;
    if (std::chrono::steady_clock::now() >= deadline) {
      Fail("cannot load ", Printable(transaction.label()),
           ": its constructors may register with tvm-ffi, and another thread's have been doing so "
           "for ",
           kLongestWait.count(), " seconds; do they wait for this thread?");
    }
    process.system.Wait(lock, deadline);
  }
  process.registering_thread = process.ThisThread();
  is_owner_ = true;
}

RegistrationLock::~RegistrationLock() {
  if (!is_owner_) return;
  Process& process = Process::Get();
  const auto lock = process.system.Lock();
  process.registering_thread = 0;
  process.system.WakeAll();
}

}  // namespace orclink::tvmffi
