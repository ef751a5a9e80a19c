// Reading input files. Another process may be rewriting one, and touching a mapped page past a
// file's new end raises SIGBUS. So an input is read, and is then checked to be as it was.
#include "os/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "os/pages.h"
#include "os/posix/posix.h"
#include "os/threads.h"
#include "support/limits.h"

namespace orclink::os {
namespace {

// A smaller file is read whole, whatever it holds.
constexpr uint64_t kLeastReadInParts = 256 * kKiB;
constexpr uint64_t kLeastMapped = 512 * kKiB;
// A large part of a file gets pages of its own, which do not stay behind in the host's heap.
constexpr uint64_t kLargePart = 64 * kKiB;

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
int OpenToRead(const std::string& path) {
  int descriptor = -1;
  do {
    descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  } while (descriptor < 0 && errno == EINTR);
  return descriptor;
}

[[noreturn]] void Changed() { Fail("it changed while it was being read"); }

struct FileMapping : NoCopy {
  ~FileMapping() {
    if (start != MAP_FAILED) munmap(start, version.size);
  }

  void* start = MAP_FAILED;
  std::string path;
  FileVersion version;
};

// Each mmap makes the other threads' page faults wait, so sparse buffers share their mappings. A
// mapping lasts until its last buffer goes. The loader's lock guards this.
struct SharedMapping {
  static constexpr uint64_t kSize = 8 * kMiB;

  std::weak_ptr<char[]> pages;
  uint64_t used = 0;
};
constinit SharedMapping* newest_mapping = nullptr;

// As MapScratch, except that the pages go back to the system only with the rest of their mapping.
std::shared_ptr<char[]> TakeUntouchedPages(uint64_t size) {
  size = RoundUpToPage(size);
  // If another thread replaces the newest mapping first, this one is unmapped after the lock.
  std::shared_ptr<char[]> spare;
  do {
    auto lock = Lock();
    if (!newest_mapping) newest_mapping = new SharedMapping;
    SharedMapping& newest = *newest_mapping;
    auto pages = newest.used + size <= SharedMapping::kSize ? newest.pages.lock() : nullptr;
    if (!pages && spare) newest = {pages = spare};
    if (pages) return {pages, pages.get() + std::exchange(newest.used, newest.used + size)};
    lock.unlock();
    if (size > SharedMapping::kSize / 4 || !DescribeMemoryLimits().empty()) return MapScratch(size);
    spare = MapScratch(SharedMapping::kSize);
  } while (spare);
  return nullptr;
}

class InputFile final : public OpenFile, public std::enable_shared_from_this<InputFile>, NoCopy {
 public:
  explicit InputFile(const std::string& path) : file_(OpenToRead(path)) {
    struct stat status{};
    error = file_.descriptor < 0 || fstat(file_.descriptor, &status) != 0 ? errno : 0;
    mode = status.st_mode;
    version_ = FileVersion(status);
  }

  uint64_t size() const override { return version_.size; }

  void RequireUnchanged() const override {
    struct stat status{};
    if (fstat(file_.descriptor, &status) != 0) Fail(std::strerror(errno));
    if (FileVersion(status) != version_) Changed();
  }

  Buffer Read(uint64_t offset, uint64_t size) const override {
    const bool is_large_part = size >= kLargePart && size < this->size();
    const std::shared_ptr<char[]> content =
        is_large_part ? MapScratch(size) : std::shared_ptr<char[]>(new (std::nothrow) char[size]);
    if (!content) throw OutOfMemory("read " + ByteCount(size));
    if (ReadInto({content.get(), size}, offset) < size) Changed();
    RequireUnchanged();
    return {{content.get(), size}, content};
  }

  std::string_view Peek(uint64_t offset, std::span<char> room) const override {
    return {room.data(), ReadInto(room, offset)};
  }

  Buffer ReadSparsely(uint64_t offset, uint64_t size) const override {
    if (size < kLargePart) return Read(offset, size);
    const auto part = std::make_shared<SparsePart>(weak_from_this(), offset, size);
    Buffer buffer{.bytes = {part->room.get(), size}, .owner = part, .sparse = part.get()};
    buffer.Fill(buffer.bytes.substr(0, Buffer::kStartSize));
    return buffer;
  }

  std::string_view ReadStart() {
    return {start_.data(),
            ReadInto(std::span(start_).first(std::min<uint64_t>(start_.size(), size())), 0)};
  }

  // Empty if the system refuses.
  Buffer Map(const std::string& path) const {
    const auto mapping = std::make_shared<FileMapping>();
    mapping->path = path;
    mapping->version = version_;
    mapping->start = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, file_.descriptor, 0);
    if (mapping->start == MAP_FAILED) return {};
    const auto* start = static_cast<const char*>(mapping->start);
    return {{start, size()}, mapping, start};
  }

  // A link may have hundreds of archives, and must leave descriptors for itself and for the host.
  bool MayStayOpen() const {
    rlimit limit{};
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           static_cast<rlim_t>(file_.descriptor) < limit.rlim_cur / 2;
  }

  int error = 0;  // Why it could not be opened.
  mode_t mode = 0;

 private:
  struct SparsePart final : SparseSource {
    SparsePart(std::weak_ptr<const InputFile> file, uint64_t offset, uint64_t size)
        : file(std::move(file)), offset(offset), room(TakeUntouchedPages(size)) {
      if (!room) throw OutOfMemory("read " + ByteCount(size));
    }

    void Read(std::span<const BufferPiece> pieces) const override {
      const std::shared_ptr<const InputFile> open = file.lock();
      if (!open) Fail("its file has been closed");
      while (!pieces.empty())
        pieces =
            pieces.subspan(open->ReadRun(pieces, offset + (pieces[0].content.data() - room.get())));
      open->RequireUnchanged();
    }

    std::weak_ptr<const InputFile> file;
    uint64_t offset;
    std::shared_ptr<char[]> room;
  };

  // Reads the first pieces that lie close together in the file, from `offset` on, in one call.
  // Returns how many they are.
  size_t ReadRun(std::span<const BufferPiece> pieces, uint64_t offset) const {
    std::array<iovec, 256> vectors{};
    std::array<char, 2 * kKiB> gap;
    const char* const start = pieces.front().content.data();
    const char* end = start;
    size_t taken = 0;
    size_t count = 0;
    for (; taken < pieces.size() && count + 2 <= vectors.size(); ++taken) {
      const auto [content, output] = pieces[taken];
      const uint64_t distance = content.data() - end;
      if (distance > gap.size()) break;
      if (distance > 0) vectors[count++] = {gap.data(), distance};
      vectors[count++] = {output, content.size()};
      end = content.data() + content.size();
    }
    if (preadv(file_.descriptor, vectors.data(), static_cast<int>(count),
               static_cast<off_t>(offset)) == end - start)
      return taken;
    // One call has a limit on its size, and a signal may cut it short.
    for (const auto [output, size] : std::span(vectors).first(count)) {
      if (ReadInto({static_cast<char*>(output), size}, offset) < size) Changed();
      offset += size;
    }
    return taken;
  }

  // Returns how many bytes it read, which is fewer if the file has shrunk.
  uint64_t ReadInto(std::span<char> buffer, uint64_t offset) const {
    uint64_t done = 0;
    while (done < buffer.size()) {
      const ssize_t count =
          pread(file_.descriptor, buffer.data() + done, std::min(buffer.size() - done, kGiB),
                static_cast<off_t>(offset + done));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) Fail(std::strerror(errno));
      done += std::max<ssize_t>(count, 0);
    }
    return done;
  }

  const File file_;
  FileVersion version_;
  std::array<char, Buffer::kStartSize> start_;
};

// Running out of descriptors or memory says nothing about whether the file is there.
bool IsReadable(const InputFile& file, const std::string& path) {
  if (file.error == EMFILE || file.error == ENFILE || file.error == ENOMEM || file.error == EIO)
    Fail("cannot open ", Printable(path), ": ", std::strerror(file.error));
  return file.error == 0 && S_ISREG(file.mode);
}

}  // namespace

File::~File() {
  if (descriptor >= 0) close(descriptor);
}

FileVersion::FileVersion(const struct stat& status)
    : device(status.st_dev), inode(status.st_ino), size(status.st_size) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  modified = static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

Buffer ReadFile(const std::string& path, FunctionRef<Reading(std::string_view)> check_start) {
  if (path.find('\0') != path.npos) Fail("the path holds a NUL character");
  const auto file = std::make_shared<InputFile>(path);
  if (file->error == ENOENT) throw Error("no such file", Error::Kind::kNoSuchFile);
  if (file->error != 0) Fail(std::strerror(file->error));
  if (S_ISDIR(file->mode)) Fail("it is a directory, not a file");
  if (!S_ISREG(file->mode)) Fail("it is not a regular file; pass its bytes instead");

  const uint64_t size = file->size();
  if (size > kMaxFileSize)
    Fail("its size of ", ByteCount(size), " is past the limit of ", ByteCount(kMaxFileSize));
  if (size >= kLeastReadInParts) {
    const std::string_view start = file->ReadStart();
    const Reading reading = check_start(start);
    if (reading == Reading::kInParts && file->MayStayOpen())
      return {.bytes = start, .owner = file, .file = file.get()};
    if (reading == Reading::kMapped && size >= kLeastMapped) {
      if (Buffer mapped = file->Map(path); mapped.owner) return mapped;
    }
  }
  return file->Read(0, size);
}

Buffer ProbeFile(const std::string& path) {
  const auto file = std::make_shared<InputFile>(path);
  if (!IsReadable(*file, path)) return {};
  return {.bytes = file->ReadStart(), .owner = file, .file = file.get()};
}

Buffer MapFile(const std::string& path) {
  const InputFile file(path);
  return IsReadable(file, path) ? file.Map(path) : Buffer();
}

// No descriptor is held between calls, so the file is opened again. It may have been replaced.
bool MapFileAt(AddressRange pages, const Buffer& buffer, const char* content) {
  const auto& known = *static_cast<const FileMapping*>(buffer.owner.get());
  const File file(OpenToRead(known.path));
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0 || FileVersion(status) != known.version) return false;
  if (mmap(AsPointer(pages.begin), pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
           file.descriptor, content - buffer.mapping) == MAP_FAILED)
    throw OutOfMemory("map " + ByteCount(pages.size()));
  return true;
}

}  // namespace orclink::os
