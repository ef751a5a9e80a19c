// What one module can take from the process. A name is looked for in:
//
//   1. the DLL that an import library gives for it, and then nowhere else
//   2. the DLLs that the module names, in order, then its objects' /DEFAULTLIB ones
//   3. TVM-FFI, the C and C++ runtimes, and kernel32
//   4. the program and the other loaded DLLs
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/host_scope.h"
#include "os/windows/dlls.h"
#include "os/windows/thread_locals.h"

namespace orclink::os::windows {

class WindowsScope final : public HostScope {
 public:
  explicit WindowsScope(const LibraryWords& words);

  std::vector<std::string> ListLibraries() const override { return named_paths_; }
  std::optional<HostSymbol> Find(Name name, bool used_as_thread_local) override;
  std::string SupplierOf(std::string_view name) override;
  std::shared_ptr<format::TlsBlock> CreateThreadLocals(format::TlsPlan& plan,
                                                       bool may_be_shared) override;
  std::string AddDefaultLibrary(std::string_view name) override;
  bool IsDefinedBefore(const NamedArchive& archive, std::string_view name) const override;

 private:
  void AddLibrary(const LibraryWord& word);
  bool AddDll(std::string_view path_or_name);
  std::optional<DllSymbol> FindInDlls(std::string_view name);

  std::vector<std::wstring> folders_;  // From -L, and those of the named libraries.
  std::vector<HMODULE> dlls_;
  std::vector<std::string> named_paths_;  // Of the DLLs that the module names.
};

// The path of an archive in `folders` or in those of the variable LIB, or "".
std::string FindArchive(std::string_view file, std::vector<std::wstring> folders);

}  // namespace orclink::os::windows
