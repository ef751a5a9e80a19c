// The threads and the scratch memory of a large link.
#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <vector>

#include "os/pages.h"
#include "os/posix/posix.h"
#include "os/threads.h"

namespace orclink::os {
namespace {

struct WorkerThread {
  FunctionRef<void(size_t)> work;
  size_t number;
  pthread_t thread{};
};

// The C library allocates the C++ runtime's thread-locals at their first use, and ends the process
// if it cannot. So a thread uses them at once, rather than when it throws for lack of memory.
bool PrepareToThrow() {
  void* volatile room = std::malloc(64 * kKiB);
  if (!room) return false;
  std::free(room);
  const volatile int in_flight = std::uncaught_exceptions();
  return in_flight >= 0;
}

void* RunWorker(void* argument) {
  const auto& worker = *static_cast<WorkerThread*>(argument);
  if (PrepareToThrow()) worker.work(worker.number);
  return nullptr;
}

void RunOnThreads(size_t count, FunctionRef<void(size_t)> work) {
  const CancellationGuard guard;
  std::vector<WorkerThread> workers;
  workers.reserve(count);
  // In old versions of glibc, a process's first use of those thread-locals takes the lock of
  // dlopen, which this thread may hold.
  PrepareToThrow();
  // A new thread inherits the mask, so the host's signals go on reaching only its own threads.
  sigset_t blocked, earlier;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &earlier);
  for (size_t number = 1; number < count; ++number) {
    WorkerThread& worker = workers.emplace_back(WorkerThread{work, number});
    if (pthread_create(&worker.thread, nullptr, RunWorker, &worker) == 0) continue;
    workers.pop_back();
    break;
  }
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
  work(0);
  for (const WorkerThread& worker : workers) pthread_join(worker.thread, nullptr);
}

// A thread's stack and its heap take address space, which under a limit the image may need.
size_t CountCoresUnlessMemoryIsLimited() {
  return DescribeMemoryLimits().empty() ? CountCores() : 1;
}

void PrefaultBytes(std::string_view bytes) {
  const uint64_t start = AsAddress(bytes.data());
  Prefault({AlignDown(start, PageSize()), start + bytes.size()});
}

void DiscardBytes(std::string_view bytes) {
  const AddressRange pages =
      WholePages({AsAddress(bytes.data()), AsAddress(bytes.data()) + bytes.size()});
  if (!pages.empty()) Discard(pages);
}

// One call for all the pages costs less than a fault for each.
std::shared_ptr<char[]> MapSlab(size_t size) {
  std::shared_ptr<char[]> slab = MapScratch(size);
  if (slab) PrefaultBytes({slab.get(), size});
  return slab;
}

}  // namespace

std::shared_ptr<char[]> MapScratch(size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
#ifdef __linux__
  // Most pages of a sparse buffer are never touched, and a huge page would fault them all in.
  madvise(start, size, MADV_NOHUGEPAGE);
#endif
  return {static_cast<char*>(start), [=](char*) { munmap(start, size); }};
}

WorkerSupply SupplyOfWorkers() {
  return {CountCoresUnlessMemoryIsLimited, RunOnThreads, MapSlab, PrefaultBytes, DiscardBytes};
}

}  // namespace orclink::os
