// What cl.exe calls under /RTC1, as in CMake's Debug builds. The code surrounds its arrays with
// bytes of 0xcc, and has them checked as it returns. The records are those of <rtcapi.h>.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "os/runtime.h"
#include "os/windows/builtins.h"
#include "support/bytes.h"

namespace orclink::os::windows {
namespace {
namespace rtc {

constexpr uint32_t kGuard = 0xcccccccc;

struct Variable {
  int offset;
  int size;
  const char* name;
};

struct Frame {
  int count;
  const Variable* variables;
};

// The start of each block from alloca. The block also ends in a guard.
#pragma pack(push, 1)
struct Block {
  uint32_t first_guard;
  const Block* older;
  size_t size;
  std::array<uint32_t, 3> more_guards;
};
#pragma pack(pop)

[[noreturn]] void Report(const char* fault, const char* name) {
  std::fprintf(stderr, "orclink: a /RTC check failed: %s %s\n", fault, name ? name : "a variable");
  std::fflush(stderr);
  std::abort();
}

bool IsGuard(const char* place) { return ReadAs<uint32_t>(place) == kGuard; }

void CheckVariables(const char* stack, const Frame* frame) {
  for (const auto& [offset, size, name] : std::span(frame->variables, frame->count)) {
    if (!IsGuard(stack + offset - sizeof(kGuard)) || !IsGuard(stack + offset + size))
      Report("the stack was overwritten next to", name);
  }
}

void AddBlock(Block* block, size_t size, const Block** newest) {
  if (!block || size == 0 || !newest) return;
  std::memset(block, kGuard & 0xff, size);
  block->older = *newest;
  block->size = size;
  *newest = block;
}

void CheckVariablesAndBlocks(const char* stack, const Frame* frame, const Block* newest) {
  if (frame) CheckVariables(stack, frame);
  for (const Block* block = newest; block; block = block->older) {
    if (block->first_guard != kGuard || block->more_guards != std::array{kGuard, kGuard, kGuard} ||
        !IsGuard(reinterpret_cast<const char*>(block) + block->size - sizeof(kGuard))) {
      Report("the stack was overwritten next to", "a block from alloca");
    }
  }
}

void ReportUninitialised(const char* name) { Report("no value was given to", name); }

// Microsoft's runtime sets up its dialog for reports in these. A line on stderr needs no set-up.
void StartOrStop() noexcept {}

}  // namespace rtc
}  // namespace

void AddDebugChecks(std::vector<Builtin>& builtins) {
  builtins.insert(builtins.end(), {
                                      Helper("_RTC_CheckStackVars", rtc::CheckVariables),
                                      Helper("_RTC_CheckStackVars2", rtc::CheckVariablesAndBlocks),
                                      Helper("_RTC_AllocaHelper", rtc::AddBlock),
                                      Helper("_RTC_UninitUse", rtc::ReportUninitialised),
                                      Helper("_RTC_InitBase", rtc::StartOrStop),
                                      Helper("_RTC_Shutdown", rtc::StartOrStop),
                                  });
}

}  // namespace orclink::os::windows
