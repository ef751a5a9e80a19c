// The Mach-O front end, under a link that runs nothing: it succeeds or is refused.
//
// The input is objects, archives and universal files, with kSameLink between them. Each is copied
// to a buffer of its own size, as is the image, so that ASan sees any access outside them.
#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "format/macho/macho.h"
#include "link/link.h"

namespace orclink::fuzzing {
namespace {

constexpr std::string_view kSameLink = "< with >";  // As in macho_seeds.py.
constexpr uint64_t kMostMemory = 16 * kMiB;         // A few bytes may ask for gigabytes of zeros.

// A host that is too far away for any short reference.
class FarHost final : public link::Environment {
 public:
  FarHost() { page_size = 16 * kKiB; }

  link::Import Find(Name name, bool /*is_hidden*/, bool /*used_as_thread_local*/) override {
    if (name.text().starts_with("absent")) return {};
    return {.source = link::Import::Source::kHost,
            .address = 256 * kGiB,
            .is_thread_local = name.text().starts_with("host_local")};
  }
};

format::Inputs Read(const format::Format& format, std::string_view bytes) {
  format::Inputs inputs;
  while (!bytes.empty()) {
    const std::string_view file = bytes.substr(0, bytes.find(kSameLink));
    bytes = Slice(bytes, file.size() + kSameLink.size());
    const auto copy = std::make_shared<std::vector<char>>(file.begin(), file.end());
    inputs.Add(format, "fuzz.o", {BytesOf(*copy), copy}, /*whole_archive=*/false,
               [](std::string_view) -> Buffer { Fail("there are no files"); });
  }
  return inputs;
}

void LinkMachO(std::string_view bytes) {
  const format::macho::MachOFormat format;
  FarHost host;
  link::Link link(format, Read(format, bytes), host, /*earlier=*/nullptr);
  const link::MemoryNeeds needs = link.Plan([](const Error& error) { throw error; });
  if (needs.code_size + needs.data_size > kMostMemory) return;

  const uint64_t code_start = 4 * kGiB;
  const uint64_t data_start = AlignUp(code_start + needs.code_size, needs.data_alignment);
  link::Definitions definitions;
  link.Place({code_start, code_start + needs.code_size}, {data_start, data_start + needs.data_size},
             definitions);
  std::vector<char> code(std::max<uint64_t>(needs.code_size, 1));
  std::vector<char> data(needs.data_size);
  link.Copy(code.data(), data.data(),
            [](const link::Chunk& chunk) { std::copy_n(chunk.content, chunk.size, chunk.output); });
  link.Relocate();
  // An unwinder is handed these bytes, and trusts them.
  for (const auto& [function, record] : link.unwind_records()) {
    const uint64_t start = AsAddress(record.chunk->output);
    const AddressRange section{start, start + record.chunk->size};
    if (!section.Contains(format::macho::RecordsOfFunction(start + record.offset))) std::abort();
  }
}

}  // namespace
}  // namespace orclink::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    orclink::fuzzing::LinkMachO({reinterpret_cast<const char*>(data), size});
  } catch (const orclink::Error& error) {
    if (*error.what() == '\0') std::abort();
  }
  return 0;
}
