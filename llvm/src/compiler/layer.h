// What LLVM's C API cannot do, or not as well.
//
// The folder `cxx` defines these with the C++ API. That API passes the standard library's classes,
// so it needs the library that LLVM was built with. A build that has another one takes the folder
// `no_cxx` instead, which does the least that is right.
//
// All of these run under a guard, unless they say otherwise.
#pragma once

#include <llvm-c/TargetMachine.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/codegen.h"
#include "compiler/input/parsed_ir.h"
#include "compiler/options.h"
#include "compiler/target/machine.h"
#include "compiler/target/target.h"

namespace orclink_llvm {

class ObjectCache;

namespace layer {

// ---- Reading. The bitcode reader's process has only these. ----

// Has LLVM call `handler`, which does not return, when its malloc fails. It needs no guard.
void OnOutOfMemory(void (*handler)());

// Fills `ir` from the user's bitcode, without verifying it. Returns what is wrong, if anything is.
std::optional<std::string> ReadUsersBitcode(std::string_view bitcode, ParsedIr& ir);

// Returns the verified module as bitcode, for ReadOwnBitcode and for the cache's key.
std::string WriteOwnBitcode(LLVMModuleRef module);

// For unverified IR from text: mends what the parser leaves undone if an older LLVM wrote the text.
void UpgradeParsedText(LLVMModuleRef module);

// The start of the verifier's report on a broken module.
std::string ReportFaults(LLVMModuleRef module, size_t most_bytes);

struct Position {
  size_t line = 0, column = 0;  // Both count from 1.
};

// For text that parses and that the verifier rejects: where the first fault is, if that is known.
std::optional<Position> LocateFault(const std::string& text);

// Calls `visit` for each global symbol that the assembly of a native module defines.
void ListAssemblySymbols(LLVMModuleRef module,
                         const std::function<void(std::string_view symbol, bool is_weak)>& visit);

// ---- CPUs ----

bool IsKnownCpu(const std::string& name);

// The features that `cpu` turns on and that the host is not known to have.
std::vector<std::string> MissingFeatures(const Cpu& cpu);

// Gives a CPU to those of the functions that name none and must not get the host's. Throws
// std::runtime_error if no choice is right.
void InferCpus(LLVMModuleRef module);

// ---- Code ----

// Gives a new machine the options that the C API does not take.
void TuneMachine(LLVMTargetMachineRef machine, LLVMModuleRef module, LLVMCodeGenFileType output);

// Readies the module for a shared library's kind of link, and decides how to optimise it.
Steps PlanSteps(LLVMModuleRef module, const Options& options);

// Runs LLVM's pipeline at `level`, and lowers what the code generator cannot take.
void Optimize(LLVMModuleRef module, LLVMTargetMachineRef machine, int64_t level);

// Returns an object or its assembly.
std::string Emit(LLVMModuleRef module, Machine& machine, LLVMCodeGenFileType output);

// ---- Parts ----

struct PartSettings {
  Steps steps;
  const Options& options;
  const ObjectCache* cache;  // May be null.
  size_t recursion_bytes;
};

// A prepared module, to be compiled in parts. After an exception it cannot be used again.
class Parts {
 public:
  virtual ~Parts() = default;

  // Not for use under a guard. Returns objects for one link. Their bytes do not depend on the
  // threads, or on which parts the cache holds.
  virtual std::vector<std::string> Compile() = 0;
};

// The same, a few functions at a time, for objects that link into one library.
class LazyParts {
 public:
  virtual ~LazyParts() = default;

  // Returns objects that define `symbol`, or else every external one, and all that they refer to,
  // less what has been compiled. The first objects hold the variables and the constructors too.
  virtual std::vector<std::string> Compile(const std::optional<std::string>& symbol) = 0;

  // A flag for each piece of the module.
  [[nodiscard]] virtual const std::vector<bool>& compiled() const = 0;
};

// Takes `ir` if it is better compiled in parts, and can be so within `count`. Else returns null.
std::unique_ptr<Parts> Divide(std::unique_ptr<ParsedIr>& ir, const PartSettings& settings,
                              ObjectCount count);

// Whether the module means the same, and debugs the same, when its parts are compiled apart.
bool IsDivisible(LLVMModuleRef module);

// For a divisible module. `compiled` is what earlier parts of the same module have done.
std::unique_ptr<LazyParts> DivideLazily(std::unique_ptr<ParsedIr> ir, const PartSettings& settings,
                                        const std::vector<bool>& compiled);

}  // namespace layer
}  // namespace orclink_llvm
