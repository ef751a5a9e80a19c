// What the C runtime does for a shared library: its static helpers, its start and its exit.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/object.h"
#include "os/host_scope.h"
#include "support/utility.h"

namespace orclink::os {

using Handler = void (*)(void*);

// Where an address lies in a loaded image. The strings last as long as the image does.
struct ImagePlace {
  const char* image = nullptr;
  uint64_t image_start = 0;
  const char* symbol = nullptr;  // Null if none covers the address.
  uint64_t symbol_start = 0;
};

// A symbol that the system's linker would take from a static archive.
struct Builtin {
  const char* name = nullptr;
  uint64_t address = 0;
  // If not 0, modules call the builtin through a thunk that sets the argument with this index to
  // their ModuleServices.
  uint8_t module_argument = 0;
  // If not 0, the builtin is constant data of this size, and each image gets a copy within reach.
  uint8_t constant_size = 0;
  bool is_compiler_helper = false;  // It keeps no pointer into its caller.
};

// What a builtin may ask of the module that called it.
class ModuleServices {
 public:
  // Registers an exit handler for the module. Returns false if memory runs out.
  virtual bool AtExit(Handler handler, void* argument) = 0;
  // A reference that keeps the module loaded, for a thread-local's destructor.
  virtual std::shared_ptr<void> KeepLoaded() = 0;
  // The address of a visible definition of the module, or of a module that it names.
  virtual std::optional<uint64_t> FindDefinition(std::string_view name, bool skip_own) = 0;
  // For an address in any module's code, or in this module's data; otherwise returns false. It does
  // not allocate. `use` runs under the loader's lock, so the image cannot be unloaded meanwhile.
  virtual bool FindPlace(uint64_t address, FunctionRef<void(const ImagePlace&)> use) = 0;
  // The blocks of the module's images, oldest first. They last as long as the module.
  virtual std::vector<format::TlsBlock*> ListThreadLocalBlocks() = 0;
  virtual HostScope& host() = 0;

  // Set by a builtin that gave the C library a handler with this object's address as the owner.
  std::atomic<bool> owns_system_handlers = false;

 protected:
  ~ModuleServices() = default;
};

std::vector<Builtin> ListBuiltins();
// True for the arithmetic that compilers call on their own, such as __divti3.
bool IsArithmeticHelper(std::string_view name);
// The archive that is searched for what nothing else defines, or "".
std::string HelperArchivePath();

// An indirect function has a slot of two words: where its stub jumps to, then its resolver. The
// first word starts as the address of the lazy resolver, which resolves the slot and then jumps.
uint64_t LazyResolverAddress();
void ResolveIndirectFunction(uint64_t* slot);

// Does what the C runtime would do around an image's constructors.
void StartImage(ModuleServices& module, uint64_t image_base,
                std::span<const format::Callback> callbacks, FunctionRef<void()> run_constructors);
void RunConstructor(uint64_t address);

// __cxa_atexit. Returns false if memory runs out. With no owner, the handler is liborclink's.
bool AddExitHandler(Handler handler, void* argument, void* owner);
// __cxa_finalize: runs the owner's exit handlers, newest first, and removes its handlers of every
// kind. An exit handler must run user code through CallUnlocked.
void Finalize(void* owner);
// Lets other threads fork while the handler runs, which Finalize otherwise delays.
void CallUnlocked(Handler handler, void* argument);

}  // namespace orclink::os
