// What one module can take from the process, in the order in which a shared library would get it:
// the global scope, the named libraries, the runtimes, and then the named libraries' dependencies.
//
// A linker writes into each reference the version that the named library gives the symbol. The
// dynamic loader then passes over a global definition of another version, and so does Find.
#pragma once

#include <string>
#include <vector>

#include "os/host_scope.h"
#include "os/linux/carrier.h"
#include "os/linux/library_search.h"

namespace orclink::os {

class LinuxScope final : public HostScope {
 public:
  explicit LinuxScope(const LibraryWords& words);

  std::vector<std::string> ListLibraries() const override;
  void RereadUnopened() override;
  std::vector<std::string> OpenUnlessTheyNeed(NameFilter module_defines) override;
  void OpenBoundTo(std::span<const std::string_view> deferred,
                   FunctionRef<void(std::span<const uint64_t>)> finish_module) override;
  std::optional<HostSymbol> Find(Name name, bool used_as_thread_local) override;
  std::optional<HostSymbol> FindSingleton(Name name, uint64_t size, bool is_thread_local) override;
  bool LibrariesReferTo(NameFilter filter) const override;
  bool IsDefinedBefore(const NamedArchive& archive, std::string_view name) const override;
  std::string SupplierOf(std::string_view name) override;
  // All that Find searches after the global scope.
  std::optional<HostSymbol> FindAfterModule(Name name, std::string_view version) override;
  // thread_locals.cc
  std::shared_ptr<format::TlsBlock> CreateThreadLocals(format::TlsPlan& plan,
                                                       bool may_be_shared) override;

  // For a carrier (a generated library with no code; see carrier.h) that should bind a name
  // as Find does.
  CarrierPlan::Reference ReferenceTo(std::string_view name) const;
  // A library that is not open yet is waiting for the module, and no carrier may open it early.
  std::vector<std::string> NeededPaths(bool with_unopened = false) const;

 private:
  void Open(CarrierPlan plan);
  std::optional<uint64_t> FindCompatibilitySymbol(std::string_view name);
  const NamedLibrary* FindUnopenedSupplier(std::string_view name) const;
  bool HasThreadLocal(std::string_view name) const;

  FoundLibraries search_;  // ListLibraries reads `shared` under the loader's lock.
  // CountFilesOpened at the start of this link; 0 if some named library is not open.
  uint64_t files_opened_ = 0;
  std::string exporting_carrier_;  // The carrier that defines the thread-locals among `exports`.
  void* opening_ = nullptr;  // The carrier's handle, while its libraries have none of their own.
};

}  // namespace orclink::os
