// Two ways to std::terminate that GCC 7's libstdc++ does not export. The static library's would
// bring a second terminate handler with them, which the process could not set.
#include <cxxabi.h>

#include <exception>

[[noreturn]] void CallTerminate(void* exception) noexcept asm("__cxa_call_terminate");
[[noreturn]] void TerminateWith(std::terminate_handler handler) noexcept
    asm("_ZN10__cxxabiv111__terminateEPFvvE");

void CallTerminate(void* exception) noexcept {
  if (exception) abi::__cxa_begin_catch(exception);  // So that the handler can describe it.
  std::terminate();
}

void TerminateWith(std::terminate_handler /*handler*/) noexcept { std::terminate(); }
