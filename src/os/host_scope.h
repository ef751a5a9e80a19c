// The symbols of the process, and of the libraries that a module names.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/thread_locals.h"
#include "os/library_words.h"
#include "support/name_table.h"
#include "support/utility.h"

namespace orclink::os {

struct HostSymbol {
  uint64_t address = 0;
  bool is_thread_local = false;  // Then the address means nothing.
  bool is_deferred = false;      // Its library is not open yet: see HostScope::OpenBoundTo.
  bool is_function = false;      // Set only if the format imports functions as stubs.
};

// A definition that a module offers to the libraries that it names.
struct Export {
  std::string_view name;
  uint64_t address = 0;
  uint64_t size = 0;
  bool is_code = false;
  bool is_thread_local = false;  // Then the address is its offset in the module's block.
};

// An entry of `libraries` that turned out to be an archive or an object.
struct NamedArchive {
  std::string path;
  size_t words_before = 0;
  size_t libraries_before = 0;  // How many shared libraries were named before the archive.
};

// What one module can take from the process: the global scope, the libraries that it names, and the
// C and C++ runtimes. A library that has been opened stays open until exit.
class HostScope : NoCopy {
 public:
  // Gets a name that a library refers to, and whether the library has a definition to fall back on.
  using NameFilter = FunctionRef<bool(std::string_view, bool)>;

  virtual ~HostScope() = default;

  // The shared libraries, as another module would name them. Any thread may call this.
  virtual std::vector<std::string> ListLibraries() const = 0;

  // For a link that comes long after the libraries were named: their files may have been rewritten.
  virtual void RereadUnopened() {}
  // Opens the named libraries and returns nothing, unless some refer to names that `module_defines`
  // accepts. In that case it returns those names, and leaves the libraries for OpenBoundTo. Only an
  // ELF library can refer to a name without saying which file defines it.
  virtual std::vector<std::string> OpenUnlessTheyNeed(NameFilter /*module_defines*/) { return {}; }
  // Opens the remaining libraries with `exports` in their scope. If all their references and all
  // the `deferred` names can be bound, `finish_module` gets the addresses of the deferred names. It
  // runs before the libraries' constructors, which may call the module.
  virtual void OpenBoundTo(std::span<const std::string_view> /*deferred*/,
                           FunctionRef<void(std::span<const uint64_t>)> /*finish_module*/) {}

  virtual std::optional<HostSymbol> Find(Name name, bool used_as_thread_local) = 0;
  // The host's copy of a C++ singleton that the module defines too, with this size.
  virtual std::optional<HostSymbol> FindSingleton(Name /*name*/, uint64_t /*size*/,
                                                  bool /*is_thread_local*/) {
    return std::nullopt;
  }
  // What dlsym(RTLD_NEXT) finds from the module. The version may be empty.
  virtual std::optional<HostSymbol> FindAfterModule(Name name, std::string_view /*version*/) {
    return Find(name, /*used_as_thread_local=*/false);
  }
  // True if an open named library refers to a name that `filter` accepts.
  virtual bool LibrariesReferTo(NameFilter /*filter*/) const { return false; }
  // True if a shared library that was named before the archive defines the name.
  virtual bool IsDefinedBefore(const NamedArchive& archive, std::string_view name) const = 0;
  // The library that Find takes `name` from, for reports.
  virtual std::string SupplierOf(std::string_view name) = 0;
  // Adds a library that an object asks for, if it exists. Returns its path if it is an archive.
  virtual std::string AddDefaultLibrary(std::string_view /*name*/) { return ""; }
  // Fills in the plan's answers, for the module's thread-locals and for those that it imports. With
  // `may_be_shared`, later images are likely to refer to the block.
  virtual std::shared_ptr<format::TlsBlock> CreateThreadLocals(format::TlsPlan& plan,
                                                               bool may_be_shared) = 0;

  std::vector<NamedArchive> archives;
  std::vector<Export> exports;  // For OpenBoundTo. Set before the thread-locals are made.
};

// Throws if a named library does not exist.
std::unique_ptr<HostScope> NameLibraries(const LibraryWords& words);
// Searches only what every module may use: liborclink's own dependencies.
std::optional<uint64_t> FindInRuntimes(Name name);
// An open library that defines `name` whether or not it is in scope, or "". Slow.
std::string FindDefiningLibrary(std::string_view name);
// Where the calling thread's copy of the block lies; 0 if the system cannot say.
uint64_t AddressInThisThread(const format::TlsBlock& block);
// True if the process's definition wins over a module's own, because memory that the module
// allocates may be freed by the process, and the reverse.
bool IsAllocatorFunction(Name name);

}  // namespace orclink::os
