// An entry is its content followed by a checksum. llvm::localCache is not used: it has no checksum,
// it treats an unreadable entry as an error, and its temporary files install signal handlers for
// the whole process.
#include "compiler/cache/object_cache.h"

#include <llvm-c/blake3.h>
#include <llvm/Config/llvm-config.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <random>
#include <stdexcept>
#include <system_error>

#include "compiler/cache/heap_addresses.h"
#include "compiler/cache/prune.h"
#include "compiler/target/target.h"
#include "compiler/target/triple.h"
#include "os/files.h"
#include "support/float_modes.h"
#include "support/text.h"

namespace orclink_llvm {
namespace {

// Change this when the same input gives other code, so that no older entry is found.
constexpr std::string_view kCacheFormat = "5";
constexpr size_t kHashDigits = size_t{2} * LLVM_BLAKE3_OUT_LEN;

std::string Hash(std::initializer_list<std::string_view> fields) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  for (const std::string_view field : fields) {
    const std::string size = std::to_string(field.size()) + ":";
    llvm_blake3_hasher_update(&hasher, size.data(), size.size());
    llvm_blake3_hasher_update(&hasher, field.data(), field.size());
  }
  std::array<char, LLVM_BLAKE3_OUT_LEN> hash{};
  llvm_blake3_hasher_finalize(&hasher, reinterpret_cast<uint8_t*>(hash.data()), hash.size());
  return ToHex({hash.data(), hash.size()});
}

std::filesystem::path AbsoluteFolder(const std::string& folder) {
  std::filesystem::path path = os::PathOf(folder.empty() ? "." : folder);
  if (folder.starts_with('~')) {
    const size_t end = std::min(folder.find_first_of("/\\"), folder.size());
    const auto home = os::HomeOf(folder.substr(1, end - 1));
    if (!home) {
      throw std::invalid_argument("cache_dir is " + folder + ", but no such home folder is known");
    }
    path = std::filesystem::path(*home) += os::PathOf(folder.substr(end));
  }
  // This fails only if the working folder is gone, and then nothing can be stored in it.
  std::error_code error;
  path = std::filesystem::absolute(path, error);
  return error ? "/dev/null" : path;
}

}  // namespace

// The host is always part of a key: an entry also records that this host can run the object.
ObjectCache::ObjectCache(const std::string& folder, const Options& options)
    : folder_(AbsoluteFolder(folder)),
      settings_(Hash({kCacheFormat, ORCLINK_LLVM_VERSION, LLVM_VERSION_STRING, HostTriple(),
                      HostCpu().name, HostCpu().features, options.cpu.value_or(""),
                      std::to_string(options.opt_level)})) {}

std::string ObjectCache::ModuleKey(Source& source) const {
  const DefaultFloatModes default_modes;
  if (source.is_bitcode()) {
    // The reader's process numbers the addresses. Other bitcode needs no process for a hit.
    if (source.bytes().find("tvm-tbaa") != std::string::npos) source.MakeSafe();
  } else if (const auto text = NumberHeapAddresses(source.bytes())) {
    return Hash({settings_, "numbered module", text->start, text->end});
  }
  return Hash({settings_, "module", source.bytes()});
}

std::string ObjectCache::PartKey(std::string_view bitcode, std::string_view steps) const {
  return Hash({settings_, "part", steps, bitcode});
}

std::filesystem::path ObjectCache::PathOf(const std::string& key) const {
  return folder_ / Concat(kEntryPrefix, key);
}

// The file is not mapped: a mapped file that shrinks raises SIGBUS.
std::optional<std::string> ObjectCache::Read(const std::string& key) const {
  const DefaultFloatModes default_modes;
  const std::filesystem::path path = PathOf(key);
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);  // It fails for all but a file.
  if (error || size <= kHashDigits) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size));
  if (!entry.ends_with(Hash({key, {entry.data(), size - kHashDigits}}))) return std::nullopt;
  entry.resize(size - kHashDigits);
  return entry;
}

void ObjectCache::Write(const std::string& key, std::string_view object) const {
  const DefaultFloatModes default_modes;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  // Named like an entry, so that pruning clears what a killed writer leaves.
  std::random_device random;
  const auto draft = PathOf(key + "." + std::to_string(uint64_t{random()} << 32 | random()));
  std::ofstream file(draft, std::ios::binary);
  file << object << Hash({key, object});
  file.close();
  if (file) std::filesystem::rename(draft, PathOf(key), error);
  if (!file || error) std::filesystem::remove(draft, error);
  PruneCache(folder_, object.size());
}

}  // namespace orclink_llvm
