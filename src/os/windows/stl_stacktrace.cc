// Microsoft's <stacktrace>. A frame is named from the symbols of loaded code, or by its DLL and its
// offset there. No debug information is read, so no frame has a source file or line.
#include <algorithm>
#include <cstdint>
#include <list>
#include <mutex>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "os/debugging.h"
#include "os/runtime.h"
#include "os/windows/builtins.h"
#include "os/windows/dlls.h"
#include "os/windows/win32.h"
#include "support/text.h"

extern "C" void* _ReturnAddress();  // An intrinsic. MinGW's headers clash with <intrin.h>.

namespace orclink::os::windows {
namespace {
namespace trace {

// Any module can name any loaded code. A thunk cannot pass the module as a fifth argument, so those
// that use <stacktrace> join this list as they start: see format/coff/startup.cc.
std::mutex& users_mutex = *new std::mutex;
auto& users = *new std::list<ModuleServices*>;

void Leave(void* module) {
  const std::lock_guard lock(users_mutex);
  users.remove(static_cast<ModuleServices*>(module));
}

int Join(void* /*unused*/, ModuleServices* module) {
  if (!module->AtExit(Leave, module)) return -1;
  const std::lock_guard lock(users_mutex);
  users.push_back(module);
  return 0;
}

// Gives return addresses, as RtlCaptureStackBackTrace does. The first one is in the caller.
uint16_t Capture(DWORD skipped, DWORD room, uint64_t* frames, DWORD* hash) {
  std::vector<uint64_t> stack;
  try {
    stack = WalkStack();
  } catch (const std::bad_alloc&) {
    stack = {};  // The C++ standard asks for an empty trace.
  }
  size_t next = std::ranges::find(stack, AsAddress(_ReturnAddress()) - 1) - stack.begin();
  uint16_t count = 0;
  DWORD sum = 0;
  for (next += skipped; next < stack.size() && count < room; ++next)
    sum += static_cast<DWORD>(frames[count++] = stack[next] + 1);
  if (hash) *hash = sum;
  return count;
}

std::string NameLoadedFrame(uint64_t frame) {
  std::string image;
  std::string symbol;
  uint64_t offset = 0;
  const auto copy = [&](const ImagePlace& place) {
    image = place.image;
    if (place.symbol) symbol = place.symbol;
    offset = frame - (place.symbol ? place.symbol_start : place.image_start);
  };
  const std::lock_guard lock(users_mutex);
  // A call may be the last instruction of its function.
  if (users.empty() || !users.front()->FindPlace(frame - 1, copy)) return "";
  return Concat(Printable(image), symbol.empty() ? "" : "!" + Demangled(symbol), "+0x",
                Hex(offset));
}

std::string NameFrame(uint64_t frame) {
  void* dll = nullptr;
  if (!RtlPcToFileHeader(AsPointer(frame), &dll)) return NameLoadedFrame(frame);
  const std::string path = PathOf(static_cast<HMODULE>(dll));
  return Concat(path.substr(path.rfind('\\') + 1), "+0x", Hex(frame - AsAddress(dll)));
}

// The caller's function gives its std::string a size, and has `write` fill in the characters.
using Fill = size_t (*)(size_t size, void* string, void* context,
                        size_t (*write)(char* characters, size_t size, void* context));

void Deliver(std::string text, void* string, Fill fill) {
  fill(text.size(), string, &text, [](char* characters, size_t size, void* context) {
    return static_cast<std::string*>(context)->copy(characters, size);
  });
}

void Describe(uint64_t frame, void* string, Fill fill) { Deliver(NameFrame(frame), string, fill); }

void DescribeAll(const uint64_t* frames, size_t count, void* string, Fill fill) {
  std::string text;
  for (size_t index = 0; index < count; ++index)
    text += Concat(index > 0 ? "\n" : "", index, "> ", NameFrame(frames[index]));
  Deliver(std::move(text), string, fill);
}

// The C++ standard gives these answers for a frame whose source is not known.
void SourceFile(uint64_t /*frame*/, void* string, Fill fill) { Deliver("", string, fill); }
unsigned SourceLine() { return 0; }

}  // namespace trace
}  // namespace

void AddStlStacktrace(std::vector<Builtin>& builtins) {
  builtins.insert(builtins.end(), {
                                      {"__orclink_stacktrace_start", AsAddress(trace::Join), 1},
                                      Helper("__std_stacktrace_capture", trace::Capture),
                                      Helper("__std_stacktrace_description", trace::Describe),
                                      Helper("__std_stacktrace_address_to_string", trace::Describe),
                                      Helper("__std_stacktrace_to_string", trace::DescribeAll),
                                      Helper("__std_stacktrace_source_file", trace::SourceFile),
                                      Helper("__std_stacktrace_source_line", trace::SourceLine),
                                  });
}

}  // namespace orclink::os::windows
