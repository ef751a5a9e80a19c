// What Linux and macOS share: fork, exit and files.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <vector>

#include "os/runtime.h"

namespace orclink::os {

// For Initialize: makes the loader's lock, and has fork take it.
void InitializeFork(void (*in_forked_child)());

// atexit and __cxa_atexit.
std::vector<Builtin> ListExitBuiltins();

// While one of these lives, other threads' forks wait. The C library does not repair its list of
// libraries or of exit handlers in a child forked in the middle of a change. The wait is bounded,
// since dlopen may itself be waiting for something that the forking thread holds.
class ForkDelay : NoCopy {
 public:
  ForkDelay();
  ~ForkDelay();
};

// An open file descriptor, or -1.
struct File : NoCopy {
  explicit File(int descriptor) : descriptor(descriptor) {}
  ~File();

  const int descriptor;
};

// Tells one file from another, and from what it held before it was rewritten.
struct FileVersion {
  FileVersion() = default;
  explicit FileVersion(const struct stat& status);
  bool operator==(const FileVersion&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t modified = 0;
};

// Opens a file that a search has come upon, to be read in parts. The buffer has no owner if there
// is no regular file to read there.
Buffer ProbeFile(const std::string& path);

// For Reservation::MapFilePages and UnmapFilePages.
bool MapFileAt(AddressRange pages, const Buffer& buffer, const char* content);
bool MapZerosAt(AddressRange pages);

// Faults in pages that are about to be written, where the system can do that in one call.
void Prefault(AddressRange pages);
// Small pages of zeros that go back to the system when they are freed. Null if there are none.
std::shared_ptr<char[]> MapScratch(size_t size);

// How many threads of this process the system would run at once. Each system defines it.
size_t CountCores();

// "; RLIMIT_AS is 2 GiB", for each limit on memory that is set.
std::string DescribeMemoryLimits();

}  // namespace orclink::os
