// The reader of shared libraries' files: whatever it hands out lies in the file.
#include "format/elf/shared_object.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace orclink::fuzzing;
  namespace elf = orclink::format::elf;
  const std::string_view file = AsText(data, size);
  elf::FileTypeFor(elf::kX86_64, file);
  const elf::SharedObject library(file);
  size_t lookups = 0;
  const auto look_up = [&](std::string_view name) {
    Touch(name);
    if (++lookups > 64) return;
    if (const auto found = library.Find(name)) Touch(found->version);
  };
  for (const char* name : {"", "versioned", "counter"}) look_up(name);
  library.ForEachReference([&](std::string_view name, bool) { look_up(name); });
  library.AnyUndefined([&](std::string_view name) { return look_up(name), false; });
  for (const int tag : {DT_NEEDED, DT_RUNPATH}) {
    for (const std::string_view text : library.Strings(tag)) Touch(text);
  }
  elf::ForEachSymbolInFile(file, [&](std::string_view name, Elf64_Sym) { look_up(name); });
  return 0;
}
