// What GCC 14's code calls, GCC 7's libstdc++ lacks, and libstdc++.a cannot supply: its members
// would bring a second terminate handler and second error categories with them.
#include <cxxabi.h>

#include <exception>
#include <new>
#include <stdexcept>

[[noreturn]] void CallTerminate(void* exception) noexcept asm("__cxa_call_terminate");
[[noreturn]] void TerminateWith(std::terminate_handler handler) noexcept
    asm("_ZN10__cxxabiv111__terminateEPFvvE");
void MoveRuntimeError(void* self, const std::runtime_error& other) noexcept
    asm("_ZNSt13runtime_errorC2EOS_");

void CallTerminate(void* exception) noexcept {
  if (exception) abi::__cxa_begin_catch(exception);  // So that the handler can describe it.
  std::terminate();
}

void TerminateWith(std::terminate_handler /*handler*/) noexcept { std::terminate(); }

// A copy shares the message, so it allocates nothing.
void MoveRuntimeError(void* self, const std::runtime_error& other) noexcept {
  new (self) std::runtime_error(other);
}
