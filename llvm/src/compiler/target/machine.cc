#include "compiler/target/machine.h"

#include <array>
#include <atomic>
#include <exception>
#include <utility>

#include "compiler/ir.h"
#include "compiler/layer.h"
#include "compiler/target/target.h"
#include "compiler/target/triple.h"
#include "support/text.h"

namespace orclink_llvm {
namespace {

// A thread owns what it has swapped out of a slot, so there is no lock for `fork` to find held.
std::array<std::atomic<MachineState*>, 32> idle_machines;
std::atomic<size_t> next_victim;

// Takes an empty slot, or else the place of another machine.
void Store(std::unique_ptr<MachineState> idle) {
  MachineState* stored = idle.release();
  for (auto& slot : idle_machines) {
    if (MachineState* empty = nullptr; slot.compare_exchange_strong(empty, stored)) return;
  }
  delete idle_machines[next_victim++ % idle_machines.size()].exchange(stored);
}

std::unique_ptr<MachineState> TakeIdle(const std::string& settings) {
  for (auto& slot : idle_machines) {
    std::unique_ptr<MachineState> idle(slot.exchange(nullptr));
    if (idle && idle->settings == settings) return idle;
    if (idle) Store(std::move(idle));
  }
  return nullptr;
}

// The flag counts from the tiny model.
LLVMCodeModel CodeModelOf(LLVMModuleRef module) {
  const auto flag = IntegerFlag(module, "Code Model");
  if (!flag || *flag > LLVMCodeModelLarge - LLVMCodeModelTiny) return LLVMCodeModelDefault;
  return static_cast<LLVMCodeModel>(LLVMCodeModelTiny + *flag);
}

// Whether the module would leave a mark on a machine. One remembers the members of llvm.used by
// their addresses, and the first stack alignment that it sees for each CPU.
bool NeedsOwnMachine(LLVMModuleRef module) {
  return LLVMGetNamedGlobal(module, "llvm.used") ||
         IntegerFlag(module, "override-stack-alignment") || IntegerFlag(module, "Code Model") ||
         IntegerFlag(module, "Large Data Threshold");
}

}  // namespace

Machine::Machine(LLVMModuleRef module, const Options& options, int64_t level,
                 LLVMCodeGenFileType output) {
  // Each function names its own CPU. This one is for what lies between functions, such as padding.
  const bool is_from_tvm = IsFromTvm(module);
  const std::string name = options.cpu.value_or(is_from_tvm ? "generic" : "native");
  std::string settings;
  if (output == LLVMObjectFile && !NeedsOwnMachine(module)) {
    settings = Concat(name, " ", std::to_string(level), is_from_tvm ? " tvm" : "");
    state_ = TakeIdle(settings);
  }
  if (state_) return;
  const Cpu cpu = ResolveCpu({.name = name, .features = ""});
  state_ = std::make_unique<MachineState>();
  state_->settings = std::move(settings);
  state_->machine.reset(LLVMCreateTargetMachine(
      HostTarget(), HostTriple().c_str(), cpu.name.c_str(), cpu.features.c_str(),
      static_cast<LLVMCodeGenOptLevel>(level), LLVMRelocPIC, CodeModelOf(module)));
  LLVMSetTargetMachineAsmVerbosity(**this, true);
  layer::TuneMachine(**this, module, output);
}

Machine::~Machine() {
  if (!state_->settings.empty() && std::uncaught_exceptions() == 0) Store(std::move(state_));
}

}  // namespace orclink_llvm
