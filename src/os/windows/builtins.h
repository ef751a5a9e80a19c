// What a DLL would take from the static part of the C runtime, or from the compiler's own library.
// No DLL exports these, or none in a form that works for code outside a DLL.
#pragma once

#include <cstdint>
#include <vector>

#include "os/runtime.h"

namespace orclink::os::windows {

void AddArithmetic(std::vector<Builtin>& builtins);
void AddCodeChecks(std::vector<Builtin>& builtins);
void AddCxxRuntime(std::vector<Builtin>& builtins);
void AddDebugChecks(std::vector<Builtin>& builtins);
void AddInlineFunctions(std::vector<Builtin>& builtins);
void AddStartup(std::vector<Builtin>& builtins);
void AddStaticGuards(std::vector<Builtin>& builtins);
void AddStlFilesystem(std::vector<Builtin>& builtins);
void AddStlHelpers(std::vector<Builtin>& builtins);
void AddStlStacktrace(std::vector<Builtin>& builtins);
void AddStlText(std::vector<Builtin>& builtins);
void AddVectorMath(std::vector<Builtin>& builtins);

// The options that a DLL's start-up code gives to printf and scanf. Both take %s in a wide format
// for a wide string, and printf rounds as the C standard says.
constexpr uint64_t kPrintOptions = 0x24;
constexpr uint64_t kScanOptions = 0x2;

// A builtin that keeps no pointer into its caller.
template <typename Function>
Builtin Helper(const char* name, Function* function) {
  return {.name = name, .address = AsAddress(function), .is_compiler_helper = true};
}

template <typename Value>
Builtin Constant(const char* name, const Value& value) {
  return {.name = name,
          .address = AsAddress(&value),
          .constant_size = sizeof(value),
          .is_compiler_helper = true};
}

}  // namespace orclink::os::windows
