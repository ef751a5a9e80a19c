// The reader of linker scripts: what it accepts is a list of words from the text, fit for a path.
#include "format/elf/linker_script.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace orclink::fuzzing;
  std::string_view text = AsText(data, size);
  const auto inputs = orclink::format::elf::ReadLinkerScript(text);
  if (!inputs) return 0;
  Require(!inputs->empty());
  for (const std::string& word : *inputs) {
    const size_t at = text.find(word);
    Require(at != text.npos && !word.empty() && word.find('\0') == word.npos);
    text.remove_prefix(at + word.size());
  }
  return 0;
}
