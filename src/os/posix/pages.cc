// Protecting pages, and reading files.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <new>

#include "os/posix/system.h"
#include "support/limits.h"

namespace orclink::os {
namespace {

constexpr uint64_t kWorthMapping = 512 * kKiB;

std::string DescribeLimit(int resource, const char* name) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return Concat("; ", name, " is ", ByteCount(limit.rlim_cur));
}

// Returns how many bytes it read, which is fewer if the file has shrunk.
uint64_t ReadInto(std::span<char> buffer, const File& file) {
  uint64_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = pread(file.descriptor, buffer.data() + done,
                                std::min(buffer.size() - done, kGiB), static_cast<off_t>(done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) Fail(std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
int OpenToRead(const std::string& path) {
  int descriptor = -1;
  do {
    descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  } while (descriptor < 0 && errno == EINTR);
  return descriptor;
}

struct FileMapping : NoCopy {
  ~FileMapping() {
    if (start != MAP_FAILED) munmap(start, status.st_size);
  }

  void* start = MAP_FAILED;
  std::string path;
  struct stat status{};
};

Buffer MapOpenFile(const File& file, const std::string& path, const struct stat& status) {
  const auto mapping = std::make_shared<FileMapping>();
  mapping->path = path;
  mapping->status = status;
  const auto size = static_cast<size_t>(status.st_size);
  mapping->start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (mapping->start == MAP_FAILED) return {};
  return {{static_cast<char*>(mapping->start), size}, mapping, /*is_mapped=*/true};
}

}  // namespace

uint64_t PageSize() { return getpagesize(); }

bool TryProtect(AddressRange pages, Access access) {
  const int flags = PROT_READ | (access == Access::kReadWrite ? PROT_WRITE : 0) |
                    (access == Access::kReadExecute ? PROT_EXEC : 0);
  return mprotect(AsPointer(pages.begin), pages.size(), flags) == 0;
}

void Protect(AddressRange pages, Access access) {
  if (TryProtect(pages, access)) return;
  const int code = errno;
  if (code == ENOMEM) throw OutOfMemory("set up " + ByteCount(pages.size()) + " of memory");
  if (access == Access::kReadExecute && (code == EACCES || code == EPERM)) {
    Fail(
        "a security policy (PR_SET_MDWE, SELinux execmem or seccomp) forbids this process to make "
        "memory executable; lift it, or link the objects into a shared library");
  }
  Fail("mprotect failed: ", std::strerror(code));
}

bool AddressSpaceIsLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

std::string DescribeMemoryLimits() {
  return DescribeLimit(RLIMIT_AS, "RLIMIT_AS (ulimit -v)") +
         DescribeLimit(RLIMIT_DATA, "RLIMIT_DATA (ulimit -d)");
}

File::~File() {
  if (descriptor >= 0) close(descriptor);
}

Buffer ReadFile(const std::string& path, FunctionRef<bool(std::string_view)> check_start) {
  if (path.find('\0') != path.npos) Fail("the path holds a NUL character");
  const File file(OpenToRead(path));
  if (file.descriptor < 0 && errno == ENOENT) throw Error("no such file", Error::Kind::kNoSuchFile);
  struct stat status{};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) Fail(std::strerror(errno));
  if (S_ISDIR(status.st_mode)) Fail("it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) Fail("it is not a regular file; pass its bytes instead");

  const auto size = static_cast<uint64_t>(status.st_size);
  if (size > kMaxFileSize)
    Fail("its size of ", ByteCount(size), " is past the limit of ", ByteCount(kMaxFileSize));
  if (size >= kWorthMapping) {
    std::array<char, 512> start{};
    if (check_start({start.data(), ReadInto(start, file)})) {
      if (Buffer mapped = MapOpenFile(file, path, status); mapped.owner) return mapped;
    }
  }
  const std::shared_ptr<char[]> content(new (std::nothrow) char[size]);
  if (!content) throw OutOfMemory("read " + ByteCount(size));
  return {{content.get(), ReadInto({content.get(), size}, file)}, content};
}

Buffer MapFile(const std::string& path) {
  const File file(OpenToRead(path));
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return MapOpenFile(file, path, status);
}

// No descriptor is held between calls, so the file is opened again. It may have been replaced.
bool MapFileAt(AddressRange pages, const Buffer& buffer, const char* content) {
  const auto& known = *static_cast<const FileMapping*>(buffer.owner.get());
  const File file(OpenToRead(known.path));
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0 || status.st_dev != known.status.st_dev ||
      status.st_ino != known.status.st_ino)
    return false;
  if (mmap(AsPointer(pages.begin), pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
           file.descriptor, content - buffer.bytes.data()) == MAP_FAILED)
    throw OutOfMemory("map " + ByteCount(pages.size()));
  return true;
}

bool MapZerosAt(AddressRange pages) {
  return mmap(AsPointer(pages.begin), pages.size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace orclink::os
