// gdb's JIT interface is a list of ELF files in memory, and a hook that announces each change to
// it. perf reads the names of code that is in no file from /tmp/perf-PID.map.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "os/os.h"

namespace orclink::os {

// An environment variable that is "0" or anything else. Nothing if it is unset or empty.
std::optional<bool> ReadSwitch(const char* name);

struct GdbDescriptor;

struct DebuggerState {
  // One word, so that threads which race to fill it need no lock.
  struct alignas(uint64_t) Settings {
    uint32_t hook_instruction = 0;
    bool is_known = false;
    bool perf = false;
    bool debug = false;
    bool awaits_debugger = false;
  };

  Settings CurrentSettings();

  std::atomic<Settings> settings;
  std::atomic<GdbDescriptor*> descriptor_that_gdb_reads = nullptr;
};

// debug_file.cc: the ELF file that describes an image to a debugger.
std::string LinkDebugFile(const DebugView& view);

}  // namespace orclink::os
