#include "os/linux/address_names.h"

#include <dlfcn.h>
#include <sys/uio.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace orclink::os {
namespace {

int DescribeAddress(const void* address, Dl_info* info, ModuleServices* module) {
  const auto describe = [&](const ImagePlace& place) {
    *info = {place.image, AsPointer(place.image_start), place.symbol,
             AsPointer(place.symbol_start)};
  };
  return module->FindPlace(AsAddress(address), describe) ? 1 : dladdr(address, info);
}

// A frame in glibc's form, "file(symbol+0x1f) [0x7f12345]". Crash handlers print these, so making
// one allocates nothing.
struct FrameLine : NoCopy {
  FrameLine(void* address, ModuleServices* module) {
    Dl_info info{};
    DescribeAddress(address, &info, module);
    const uint64_t start = AsAddress(info.dli_sname ? info.dli_saddr : info.dli_fbase);
    const bool has_file = info.dli_fname && *info.dli_fname;
    if (has_file) {
      std::snprintf(numbers.data(), numbers.size(), "+%#" PRIx64 ") [%p]",
                    AsAddress(address) - start, address);
      parts = {info.dli_fname, "(", info.dli_sname ? info.dli_sname : "", numbers.data()};
    } else {
      std::snprintf(numbers.data(), numbers.size(), "[%p]", address);
      parts = {numbers.data()};
    }
  }

  std::array<char, 64> numbers{};
  std::array<std::string_view, 4> parts;
};

// The caller frees one block, which holds the pointers and then the lines.
char** ListFrames(void* const* addresses, int count, ModuleServices* module) try {
  std::string text;
  for (int index = 0; index < count; ++index) {
    const FrameLine line(addresses[index], module);
    for (const std::string_view part : line.parts) text += part;
    text += '\0';
  }
  const size_t table_size = sizeof(char*) * std::max(count, 1);
  auto* lines = static_cast<char**>(std::malloc(table_size + text.size()));
  if (!lines) return nullptr;
  char* line = reinterpret_cast<char*>(lines) + table_size;
  text.copy(line, text.size());
  for (int index = 0; index < count; ++index, line += std::strlen(line) + 1) lines[index] = line;
  return lines;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void PrintFrames(void* const* addresses, int count, int descriptor, ModuleServices* module) {
  const auto piece = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  for (int index = 0; index < count; ++index) {
    const FrameLine line(addresses[index], module);
    const auto& [file, bracket, symbol, numbers] = line.parts;
    const std::array pieces = {piece(file), piece(bracket), piece(symbol), piece(numbers),
                               piece("\n")};
    if (writev(descriptor, pieces.data(), pieces.size()) < 0) return;
  }
}

}  // namespace

std::vector<Builtin> ListAddressNamers() {
  return {{"dladdr", AsAddress(&DescribeAddress), 2},
          {"backtrace_symbols", AsAddress(&ListFrames), 2},
          {"backtrace_symbols_fd", AsAddress(&PrintFrames), 3}};
}

}  // namespace orclink::os
