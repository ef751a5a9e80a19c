#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tvm/ffi/function.h>
#include <unistd.h>

namespace {

// What any loader that maps memory for each load must do, with no linking at all.
void MapCopyProtect(const tvm::ffi::String& path) {
  const int file = open(path.c_str(), O_RDONLY);
  struct stat status{};
  TVM_FFI_ICHECK(fstat(file, &status) == 0);
  void* pages =
      mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  TVM_FFI_ICHECK(read(file, pages, status.st_size) == status.st_size);
  TVM_FFI_ICHECK(mprotect(pages, status.st_size, PROT_READ | PROT_EXEC) == 0);
  munmap(pages, status.st_size);
  close(file);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(map_copy_protect, MapCopyProtect);
