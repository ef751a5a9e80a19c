// A list of the loaded images for readers that can take no lock and make no call: a signal handler,
// and a debugger with a core file. python/orclink/gdb/core_symbols.py knows this layout.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "link/interface.h"
#include "os/os.h"

namespace orclink::load {

struct ImageEntry {
  // Hold the system's lock for these two.
  void Insert();
  void Remove();

  // Null if no function covers the address.
  const link::Definition* FunctionAt(uint64_t address) const;

  std::atomic<ImageEntry*> next = nullptr;
  ImageEntry* previous = nullptr;
  AddressRange code;
  AddressRange unwind_records;
  const char* label = "";
  const link::Definition* symbols = nullptr;
  uint64_t symbol_count = 0;
};

// The process is taken to be dying: from now on a thread that removes an entry waits for its end.
std::optional<os::CrashFrame> FindCrashFrame(uint64_t address);

}  // namespace orclink::load
