// Printing one instruction takes LLVM a walk over all of the module's globals. The verifier prints
// at every fault and has no limit, so a whole report would take quadratic time.
#include "compiler/input/verify.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/ModuleSlotTracker.h>
#include <llvm/IR/Verifier.h>

#include <csetjmp>

namespace orclink_llvm {
namespace {

// Takes the start of a report, and then leaves the verifier by the only way there is. That leaks
// the verifier's own tables; it has not changed the module.
class ShortReport final : public llvm::raw_ostream {
 public:
  ShortReport() : raw_ostream(/*unbuffered=*/true) {}

  std::string Collect(llvm::function_ref<void(llvm::raw_ostream*)> verify) {
    if (setjmp(enough_) == 0) verify(this);
    return text_.substr(0, kLength);
  }

 private:
  static constexpr size_t kLength = 2000;

  void write_impl(const char* text, size_t size) override {
    text_.append(text, size);
    if (text_.size() > kLength) std::longjmp(enough_, 1);
  }

  [[nodiscard]] uint64_t current_pos() const override { return text_.size(); }

  std::string text_;
  std::jmp_buf enough_;
};

const llvm::Instruction* FirstQuoted(const llvm::Function& function, llvm::StringRef report) {
  const llvm::Module& module = *function.getParent();
  constexpr size_t kMostSteps = 20'000'000;
  size_t prints_left = kMostSteps / (module.size() + module.global_size());
  const llvm::Instruction* first = nullptr;
  size_t earliest = llvm::StringRef::npos;
  llvm::ModuleSlotTracker slots(&module);
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    if (!report.contains(instruction.getOpcodeName())) continue;
    if (prints_left-- == 0) break;
    std::string quote;
    llvm::raw_string_ostream stream(quote);
    instruction.print(stream, slots);
    if (const size_t offset = report.find(quote + "\n"); offset < earliest) {
      earliest = offset;
      first = &instruction;
    }
  }
  return first;
}

}  // namespace

std::optional<std::string> Verify(llvm::Module& module) {
  bool broken_debug_info = false;
  const bool broken = llvm::verifyModule(module, nullptr, &broken_debug_info);
  if (broken) {
    const std::string report = ShortReport().Collect(
        [&](llvm::raw_ostream* stream) { llvm::verifyModule(module, stream, &broken_debug_info); });
    return llvm::StringRef(report).rtrim().str();
  }
  if (broken_debug_info ||
      llvm::getDebugMetadataVersionFromModule(module) != llvm::DEBUG_METADATA_VERSION) {
    llvm::StripDebugInfo(module);
  }
  return std::nullopt;
}

std::optional<llvm::FileLoc> LocateFault(llvm::Module& module,
                                         const llvm::AsmParserContext& positions) {
  llvm::StripDebugInfo(module);
  for (const llvm::Function& function : module) {
    if (function.isDeclaration() || !llvm::verifyFunction(function)) continue;
    const std::string report = ShortReport().Collect(
        [&](llvm::raw_ostream* stream) { llvm::verifyFunction(function, stream); });
    const llvm::Instruction* quoted = FirstQuoted(function, report);
    auto position = quoted ? positions.getInstructionOrArgumentLocation(quoted) : std::nullopt;
    if (!position) position = positions.getFunctionLocation(&function);
    return position ? std::optional(position->Start) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace orclink_llvm
