#pragma once

#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/module.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "load/instance.h"
#include "tvmffi/context_slots.h"
#include "tvmffi/request.h"

namespace orclink::tvmffi {

// The name by which GetFunction finds this symbol, or nothing. Getters of metadata and of
// documentation are left out.
std::optional<std::string_view> ExportedName(const link::Definition& symbol);

class LoadedModule;

// The instance may outlive its LoadedModule.
struct ModuleInstance final : load::Instance {
  using Instance::Instance;
  std::shared_ptr<void> HoldOwner() override;

  tvm::ffi::WeakObjectPtr<LoadedModule> owner;
};

// The owner of a load::Instance, as a TVM-FFI module.
class LoadedModule final : public tvm::ffi::ModuleObj {
 public:
  // A module of just these objects. Returns the root of their import tree, if they have one.
  static tvm::ffi::Module Load(Request&& request);
  // A module that can grow, with these objects staged.
  static tvm::ffi::Module CreateLibrary(Request&& request);
  // Null if the module is not one of ours.
  static LoadedModule* From(const tvm::ffi::Module& module);
  // The orclink modules among `root` and all its imports, nearest first. Throws if there is none.
  static std::vector<LoadedModule*> FindUnder(const tvm::ffi::Module& root);
  // The instances of all live modules, oldest first.
  static std::vector<std::shared_ptr<load::Instance>> ListInstances();

  explicit LoadedModule(Request& request);
  ~LoadedModule();

  load::Instance& instance() const { return *instance_; }
  // Only for a growing library.
  void Add(Request&& request);
  // Does nothing unless the module is a growing library with objects staged.
  void LinkStaged();
  // Something may now point into the module, so it is retained unless the user set
  // keep_module_alive.
  void RetainByDefault(std::string_view reason) {
    if (!keep_alive_ && !instance_->is_retained()) instance_->Retain(reason);
    if (keep_alive_ == false && !has_run_) RetainNamedModules();
  }

  void RetainBeforeCall() {
    if (is_retained_by_a_call_.load(std::memory_order_relaxed))
      RetainByDefault("one of its functions was called");
  }

  const char* kind() const override;
  int GetPropertyMask() const override;
  tvm::ffi::Optional<tvm::ffi::Function> GetFunction(const tvm::ffi::String& name) override;
  bool ImplementsFunction(const tvm::ffi::String& name) override;
  tvm::ffi::Optional<tvm::ffi::String> GetFunctionMetadata(const tvm::ffi::String& name) override;
  tvm::ffi::Optional<tvm::ffi::String> GetFunctionDoc(const tvm::ffi::String& name) override;
  void ImportModule(const tvm::ffi::Module& other) override;

 private:
  static tvm::ffi::ObjectPtr<LoadedModule> Create(Request& request);
  tvm::ffi::Module LinkAndStart(format::Inputs inputs);
  void ApplyRetention(const load::Transaction& transaction, const ContextSlots& slots);
  void RetainNamedModules();
  void NoteImport(std::string_view kind);
  TVMFFISafeCallType FindExport(std::string_view prefix, const tvm::ffi::String& name);
  tvm::ffi::Optional<tvm::ffi::String> CallTextGetter(std::string_view prefix,
                                                      const tvm::ffi::String& name);

  const std::optional<bool> keep_alive_;
  const bool mmap_;
  std::atomic<bool> has_only_archives_ = false;
  // Set unless the module is only generated CPU kernels.
  std::atomic<bool> is_retained_by_a_call_ = false;
  std::atomic<bool> has_run_ = false;               // Set by RetainNamedModules.
  const std::vector<LoadedModule*> named_modules_;  // The instance keeps them alive.
  const std::shared_ptr<ModuleInstance> instance_;
  LoadedModule* older_ = nullptr;  // The list of live modules, which the loader's lock guards.
  LoadedModule* newer_ = nullptr;
};

}  // namespace orclink::tvmffi
