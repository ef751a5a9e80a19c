// The ELF front end for each CPU, and a link into plain buffers: it succeeds or is refused,
// and does the same if its objects are read sparsely.
#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "format/elf/elf.h"
#include "fuzzing.h"
#include "link/link.h"

namespace orclink::fuzzing {
namespace {

constexpr uint64_t kMostMemory = 16 * kMiB;  // A few bytes may ask for gigabytes of zeros.

// It has every name but those that start with "absent", too far away for any short reference.
class FarHost final : public link::Environment {
 public:
  link::Import Find(Name name, bool /*is_hidden*/, bool used_as_thread_local) override {
    if (name.text().starts_with("absent")) return {};
    return {.source = link::Import::Source::kHost,
            .address = 256 * kGiB,
            .is_thread_local = used_as_thread_local,
            .module_argument = static_cast<uint8_t>(name.text() == "atexit")};
  }
};

struct SparseFile final : SparseSource {
  explicit SparseFile(std::string_view file) : file(file), room(file.size()) {
    file.copy(room.data(), Buffer::kStartSize);
  }

  void Read(std::span<const BufferPiece> pieces) const override {
    for (const auto [content, output] : pieces)
      file.copy(output, content.size(), content.data() - room.data());
  }

  std::string_view file;
  std::vector<char> room;
};

format::Inputs ReadSparsely(const format::Format& format, std::string_view files) {
  format::Inputs inputs;
  for (const std::string_view file : SplitAt(files, kSameLink)) {
    if (format::Archive::HasMagic(file)) {
      inputs.Append(ReadFiles(format, file));
      continue;
    }
    const auto sparse = std::make_shared<SparseFile>(file);
    inputs.objects.push_back(format.Parse(
        "fuzz.o", {.bytes = BytesOf(sparse->room), .owner = sparse, .sparse = sparse.get()}));
  }
  return inputs;
}

// Returns the image's bytes.
std::string LinkInBuffers(const format::Format& format, format::Inputs inputs) {
  for (const auto& object : inputs.objects) ReadAll(*object);
  FarHost host;
  link::Link link(format, std::move(inputs), host, /*earlier=*/nullptr);
  // As under `inspect`, it goes on without what is undefined.
  const link::MemoryNeeds needs = link.Plan([](const Error& error) { Touch(error.what()); });
  if (needs.code_size + needs.data_size > kMostMemory) return "";

  const ImageInBuffers image(link, needs, 4 * kGiB);
  for (const link::Definition& definition : image.definitions.list) {
    Touch(definition.name.text());
    if (definition.is_code) Require(image.code.Contains(definition.address));
  }
  return Concat(BytesOf(image.code_bytes), BytesOf(image.data_bytes));
}

}  // namespace
}  // namespace orclink::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace orclink::fuzzing;
  namespace elf = orclink::format::elf;
  for (const elf::Machine* machine : {&elf::kX86_64, &elf::kAArch64}) {
    const elf::ElfFormat format(*machine);
    const auto outcome = [&](auto read) -> std::string {
      try {
        return LinkInBuffers(format, read(format, AsText(data, size)));
      } catch (const orclink::Error& error) {
        Require(*error.what() != '\0');
        return error.what();
      }
    };
    Require(outcome(ReadFiles) == outcome(ReadSparsely));
  }
  return 0;
}
