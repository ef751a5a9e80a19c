// The child is spawned, not forked, so the host's memory is not copied and its fork handlers do not
// run. Its exit status is not needed, since a host that handles SIGCHLD may take it first. The
// channel is a socket, which can be written with no risk of SIGPIPE.
#include "os/child.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace orclink_llvm::os {
namespace {

#ifdef __APPLE__
constexpr int kSocketType = SOCK_STREAM;
#else
constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC;
#endif

// Calls `move(offset)`, which is `send` or `recv`, until `size` bytes have moved.
template <typename Move>
bool MoveAll(size_t size, const Move& move) {
  for (size_t offset = 0; offset < size;) {
    const ssize_t moved = move(offset);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    if (moved > 0) offset += moved;
  }
  return true;
}

}  // namespace

bool Channel::Send(const char* bytes, size_t size) const {
  return MoveAll(size,
                 [&](size_t at) { return send(output, bytes + at, size - at, MSG_NOSIGNAL); });
}

bool Channel::Receive(char* bytes, size_t size) const {
  return MoveAll(size, [&](size_t at) { return recv(input, bytes + at, size - at, 0); });
}

std::filesystem::path ProgramBesideLibrary(const char* name) {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&ProgramBesideLibrary), &library);
  std::error_code error;
  return std::filesystem::canonical(library.dli_fname, error).parent_path() / name;
}

Child::Child(const std::filesystem::path& program) {
  // It needs the host's C++ runtime, but not the tools that the host preloads.
  const char* search_path = std::getenv("LD_LIBRARY_PATH");
  std::string setting = std::string("LD_LIBRARY_PATH=") + (search_path ? search_path : "");
  // Its heap only grows, so glibc may as well grow it by huge pages, and spare it a fault for each
  // small page. Other C libraries ignore this.
  std::string tunables =
      "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x1000000:"
      "glibc.malloc.mmap_threshold=0x1000000";
  std::string path = program;
  const std::array<char*, 3> environment = {setting.data(), tunables.data()};
  const std::array<char*, 2> arguments = {path.data()};

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, kSocketType, 0, ends.data()) != 0) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // In a group of its own, which Ctrl-C does not reach.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  if (pid_t child = 0; posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(),
                                   environment.data()) == 0) {
    process_ = child;
    channel_ = {ends[0], ends[0]};
  } else {
    close(ends[0]);
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
}

Child::~Child() {
  if (process_ == 0) return;
  shutdown(channel_.input, SHUT_RDWR);  // A process that was forked meanwhile has the socket too.
  close(channel_.input);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

Channel ChannelToParent() { return {STDIN_FILENO, STDIN_FILENO}; }

void LimitThisProcess(uint64_t memory_bytes, uint64_t cpu_seconds) {
  const auto set = [](auto resource, rlim_t most) {
    rlimit limit = {};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
    setrlimit(resource, &limit);
  };
  set(RLIMIT_CORE, 0);
  set(RLIMIT_AS, memory_bytes);  // macOS refuses this, since a process starts with more.
  set(RLIMIT_CPU, cpu_seconds);
  set(RLIMIT_STACK, rlim_t{120} << 20);  // Linux leaves a running program room for this much.
}

}  // namespace orclink_llvm::os
