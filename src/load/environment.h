#pragma once

#include <string>
#include <vector>

#include "link/interface.h"
#include "load/instance.h"
#include "os/host_scope.h"

namespace orclink::load {

// Answers a link's questions about the names that its objects lack. It asks, in order, the caller,
// the builtins, the modules that this one names, and the host.
class Environment final : public link::Environment {
 public:
  explicit Environment(Instance& instance);

  bool IsSupplied(Name name) override { return instance_.FindSupplied(name).has_value(); }
  bool IsDefinedBefore(const format::Archive& archive, Name name) override;
  std::shared_ptr<const format::Archive> AddDefaultLibrary(std::string_view name) override;
  void OpenLibraries(ExportFilter module_offers) override;
  link::Import Find(Name name, bool is_hidden, bool used_as_thread_local) override;
  bool MayOverride(Name name) const override;
  link::Import FindOverride(Name name) override;
  link::Import FindInModules(Name name, uint64_t size) override;
  link::Import FindSingleton(Name name, uint64_t size, bool is_thread_local) override;
  std::shared_ptr<const format::Archive> HelperArchive() override;
  std::string FindDefiningLibrary(std::string_view name) override;

  // The module's symbols that the named libraries refer to. If there are any, the libraries stay
  // unopened until Transaction::Commit.
  std::vector<std::string> needed_by_libraries;

 private:
  Instance& instance_;
  const std::vector<Instance*> modules_;
};

}  // namespace orclink::load
