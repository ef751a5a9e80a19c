#include "os/linux/debugger.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "os/files.h"
#include "os/linux/dynamic_loader.h"
#include "os/linux/proc.h"
#include "os/posix/posix.h"
#include "os/threads.h"

namespace orclink::os {

enum class GdbAction : uint32_t { kNone, kRegister, kUnregister };  // NOLINT(*-enum-size)

// GdbEntry and GdbDescriptor have the layout of gdb's jit_code_entry and jit_descriptor.
struct GdbEntry {
  GdbEntry* next = nullptr;
  GdbEntry* previous = nullptr;
  const char* file = nullptr;
  uint64_t file_size = 0;
};

struct GdbDescriptor {
  uint32_t version = 1;
  GdbAction action = GdbAction::kNone;
  GdbEntry* subject = nullptr;
  GdbEntry* first = nullptr;
};

// gdb looks for its two names in each library, so a stripped one must export them. Other JITs use
// the same names. Ours have only a non-default version, to which the dynamic loader binds nobody,
// and this file uses them by other names, which stay local.
extern "C" {
[[gnu::visibility("default"), gnu::used]] constinit GdbDescriptor orclink_gdb_descriptor;
[[gnu::visibility("default"), gnu::used, gnu::noinline]] void OrclinkGdbHook() {
  asm volatile("" ::: "memory");
}
}
asm(".symver orclink_gdb_descriptor, __jit_debug_descriptor@orclink_gdb");
asm(".symver OrclinkGdbHook, __jit_debug_register_code@orclink_gdb");

namespace {

// One word, so that threads which race to fill it need no lock.
struct alignas(uint64_t) DebugSettings {
  uint32_t hook_instruction = 0;
  bool is_known = false;
  bool perf = false;
  bool debug = false;
  bool awaits_debugger = false;
};
constinit std::atomic<DebugSettings> debug_settings;
constinit std::atomic<GdbDescriptor*> descriptor_that_gdb_reads = nullptr;

// The hook's code as it is now, with any breakpoint in it.
uint32_t FirstWordOfGdbHook() {
  const char* volatile code = AsPointer(AsAddress(&OrclinkGdbHook));  // Not a constant.
  return ReadAs<uint32_t>(code);
}

// Searches the file's full symbol table. `matches` gets addresses in the process.
std::optional<std::pair<std::string, uint64_t>> FindSymbolInFileHolding(
    uint64_t address, FunctionRef<bool(std::string_view, const Elf64_Sym&)> matches) {
  const std::optional<LoadedFile> loaded = FileHolding(address);
  if (!loaded) return std::nullopt;
  const Buffer file = MapFile(*loaded->path ? loaded->path : "/proc/self/exe");
  std::optional<std::pair<std::string, uint64_t>> found;
  format::elf::ForEachSymbolInFile(file.bytes, [&](std::string_view name, Elf64_Sym symbol) {
    symbol.st_value += loaded->bias;
    if (!found && symbol.st_shndx != SHN_UNDEF && matches(name, symbol))
      found.emplace(name, symbol.st_value);
  });
  return found;
}

// If the program itself has a JIT, gdb takes its descriptor for a copy relocation of ours.
GdbDescriptor* FindDescriptorThatGdbReads() {
  const auto programs = FindSymbolInFileHolding(
      getauxval(AT_ENTRY), [](std::string_view name, const Elf64_Sym& symbol) {
        return ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
               symbol.st_size >= sizeof(GdbDescriptor) && name == "__jit_debug_descriptor";
      });
  return programs ? AsPointer<GdbDescriptor*>(programs->second) : &orclink_gdb_descriptor;
}

class GdbRegistration final : public DebugRegistration {
 public:
  explicit GdbRegistration(std::string file) : file_(std::move(file)) {
    const auto lock = Lock();
    entry_ = {std::exchange(orclink_gdb_descriptor.first, &entry_), nullptr, file_.data(),
              file_.size()};
    if (entry_.next) entry_.next->previous = &entry_;
    TellGdb(GdbAction::kRegister);
  }
  ~GdbRegistration() override {
    const auto lock = Lock();
    (entry_.previous ? entry_.previous->next : orclink_gdb_descriptor.first) = entry_.next;
    if (entry_.next) entry_.next->previous = entry_.previous;
    TellGdb(GdbAction::kUnregister);
  }

 private:
  // Another JIT's descriptor only carries the message: its `action` and `subject` are restored
  // afterwards, and its list is never touched.
  void TellGdb(GdbAction action) {
    GdbDescriptor& read = *descriptor_that_gdb_reads;
    const GdbDescriptor earlier = read;
    read.action = orclink_gdb_descriptor.action = action;
    read.subject = orclink_gdb_descriptor.subject = &entry_;
    OrclinkGdbHook();
    if (&read != &orclink_gdb_descriptor)
      std::tie(read.action, read.subject) = std::tie(earlier.action, earlier.subject);
  }

  const std::string file_;
  GdbEntry entry_;
};

DebugSettings CurrentSettings() {
  if (const DebugSettings known = debug_settings.load(std::memory_order_relaxed); known.is_known)
    return known;
  const std::optional<bool> debug = ReadSwitch("ORCLINK_DEBUG");
  const std::string status = debug ? "" : ReadProcFile("/proc/self/status");
  const bool is_traced = Contains(status, "\nTracerPid:") && !Contains(status, "\nTracerPid:\t0");
  return debug_settings = {FirstWordOfGdbHook(), true, ReadSwitch("ORCLINK_PERF").value_or(false),
                           debug.value_or(is_traced), !debug};
}

}  // namespace

std::optional<bool> ReadSwitch(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional(std::string_view(value) != "0") : std::nullopt;
}

// A debugger that attaches later plants a breakpoint in the hook, which takes no system call to
// see.
bool DebuggerWantsSymbols() {
  const DebugSettings settings = CurrentSettings();
  return settings.debug ||
         (settings.awaits_debugger && FirstWordOfGdbHook() != settings.hook_instruction);
}

std::unique_ptr<DebugRegistration> TellDebugger(const DebugView& view) {
  if (!descriptor_that_gdb_reads) descriptor_that_gdb_reads = FindDescriptorThatGdbReads();
  return std::make_unique<GdbRegistration>(LinkDebugFile(view));
}

bool ProfilerWantsNames() { return CurrentSettings().perf; }

// The file is opened each time, since the process id changes and daemons close descriptors.
void TellProfiler(std::span<const NamedCode> functions) {
  constexpr size_t kShortestName = 3;  // perf skips a line with a shorter name.
  std::string lines;
  for (const auto& [symbol, range] : functions) {
    std::string name = Demangled(symbol);
    name.resize(std::max(name.size(), kShortestName), ' ');
    lines += Concat(Hex(range.begin), " ", Hex(range.size()), " ", name, "\n");
  }
  if (lines.empty()) return;
  // Anyone may have put a link, a pipe or a file of their own at that path.
  const File file(open(Concat("/tmp/perf-", getpid(), ".map").c_str(),
                       O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  struct stat status{};
  if (fstat(file.descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
      status.st_uid == geteuid()) {
    // In one write, so that no other writer's line lands inside ours.
    std::ignore = write(file.descriptor, lines.data(), lines.size());
  }
}

std::string NameHostFunction(uint64_t address) {
  const auto found = FindSymbolInFileHolding(address, [&](std::string_view,
                                                          const Elf64_Sym& symbol) {
    return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size;
  });
  return found ? Demangled(found->first) : "";
}

}  // namespace orclink::os
