#pragma once

#include <llvm-c/TargetMachine.h>

#include <cstdint>
#include <memory>
#include <string>

#include "compiler/options.h"

namespace orclink_llvm {

struct MachineDisposer {
  void operator()(LLVMTargetMachineRef machine) const { LLVMDisposeTargetMachine(machine); }
};
using OwnedMachine = std::unique_ptr<LLVMOpaqueTargetMachine, MachineDisposer>;

// The code generator's passes for one machine, which the layer defines.
class KeptPasses {
 public:
  virtual ~KeptPasses() = default;
};

struct MachineState {
  std::string settings;  // Empty if the machine must not be used again.
  OwnedMachine machine;
  std::unique_ptr<KeptPasses> passes;  // May be null.
};

// One thread's use of a target machine, under a guard. Filling a machine's tables and scheduling
// its passes cost more than compiling a small function does, so both are kept for the next module
// with the same settings.
class Machine {
 public:
  Machine(LLVMModuleRef module, const Options& options, int64_t level,
          LLVMCodeGenFileType output = LLVMObjectFile);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  LLVMTargetMachineRef operator*() const { return state_->machine.get(); }
  std::unique_ptr<KeptPasses>& passes() { return state_->passes; }

 private:
  std::unique_ptr<MachineState> state_;
};

}  // namespace orclink_llvm
