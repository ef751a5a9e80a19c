#include "ffi/llvm_module.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/program.h"
#include "ffi/errors.h"
#include "ffi/loader.h"
#include "support/owner_lock.h"

namespace orclink_llvm {
namespace {

namespace ffi = tvm::ffi;

std::optional<Format> FormatNamed(std::string_view name) {
  if (name == "o" || name == "obj") return Format::kObject;
  if (name == "s" || name == "asm") return Format::kAssembly;
  if (name == "ll") return Format::kText;
  if (name == "bc") return Format::kBitcode;
  return std::nullopt;
}

ffi::Function Returning(ffi::Any value) {
  return ffi::Function::FromPacked(
      [value = std::move(value)](ffi::PackedArgs, ffi::Any* result) { *result = value; });
}

// Compiles at the first lookup, hands the object to a loader, and from then on forwards to the
// module that the loader returned. Functions hold that module, not this one.
class LlvmModule final : public ffi::ModuleObj {
 public:
  LlvmModule(std::string ir, std::string name, Options options, LinkInputs inputs)
      : inputs_(std::move(inputs)), program_(std::move(ir), std::move(name), std::move(options)) {}

  // TVM's own modules have the same kind, but their string is at another address.
  static constexpr auto kKind = std::to_array("llvm");

  const char* kind() const final { return kKind.data(); }

  // For orclink's own functions, which can do nothing with another loader's module.
  ffi::Module LoadedByOrclink() {
    Loaded(/*prefer_orclink=*/true);
    return *loaded_owner_;
  }

  int GetPropertyMask() const final {
    return ffi::Module::kRunnable | ffi::Module::kCompilationExportable;
  }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    // What TVM asks of every module of this kind.
    if (name == "__tvm_is_system_module") return Returning(Describe().is_system_lib);
    if (name == "_get_target_string") return Returning(Describe().target);
    if (name == "__tvm_get_system_lib_prefix") {
      const auto& prefix = Describe().system_lib_prefix;
      return Returning(prefix ? ffi::Any(*prefix) : ffi::Any());
    }
    if (name == "get_func_names") {
      ffi::Array<ffi::String> names;
      for (const std::string& symbol : Describe().function_names) names.push_back(symbol);
      return Returning(names);
    }
    return Loaded().GetFunction(name);
  }

  bool ImplementsFunction(const ffi::String& name) final {
    const std::string symbol = std::string(kExportPrefix) + std::string(name);
    if (std::ranges::count(Describe().exports, symbol) > 0) return true;
    return !inputs_.objects.empty() && Loaded().ImplementsFunction(name);
  }

  ffi::Optional<ffi::String> GetFunctionMetadata(const ffi::String& name) final {
    auto metadata = Loaded().GetFunctionMetadata(name);
    return metadata.has_value() ? metadata : CallGetter("_metadata_" + name);
  }

  ffi::Optional<ffi::String> GetFunctionDoc(const ffi::String& name) final {
    auto doc = Loaded().GetFunctionDoc(name);
    return doc.has_value() ? doc : CallGetter("_doc_" + name);
  }

  void ImportModule(const ffi::Module& other) final {
    const OwnerLock::Hold hold(lock_);
    ModuleObj::ImportModule(other);  // First, because only this one sees a cycle through us.
    try {
      if (ModuleObj* loaded = loaded_) loaded->ImportModule(other);
    } catch (...) {
      imports_.pop_back();
      throw;
    }
  }

  void ClearImports() final {
    // Released after the lock, since dropping a module runs its destructors.
    ffi::Array<ffi::Any> dropped;
    const OwnerLock::Hold hold(lock_);
    std::swap(dropped, imports_);
    if (ModuleObj* loaded = loaded_) loaded->ClearImports();
  }

  ffi::String InspectSource(const ffi::String& name) const final {
    const auto format = name.empty() ? Format::kText : FormatNamed(std::string(name));
    if (format != Format::kText && format != Format::kAssembly) {
      Raise("ValueError",
            "cannot show an LLVM module as '" + std::string(name) + "': use ll or asm");
    }
    return ToValidUtf8(Render(format == Format::kText ? Format::kText : Format::kAssembly));
  }

  ffi::Array<ffi::String> GetWriteFormats() const final { return {"o", "s", "ll", "bc"}; }

  void WriteToFile(const ffi::String& file_name, const ffi::String& format_name) const final {
    const std::string path = file_name;
    std::string name = format_name;
    if (name.empty()) name = std::filesystem::path(path).extension().string().erase(0, 1);
    const auto format = FormatNamed(name);
    if (!format) {
      Raise("ValueError", "cannot write " + path + " in format '" + name + "': use o, s, ll or bc");
    }
    const std::string content = Render(*format);  // First, so that a failure spares the file.
    std::ofstream file(path, std::ios::binary);
    if (file << content) file.close();
    if (!file) RaiseFileError("write", path);
  }

 private:
  const Summary& Describe() {
    const OwnerLock::Hold hold(lock_);
    return Translated([&]() -> const Summary& { return program_.Describe(); });
  }

  std::string Render(Format format) const {
    const OwnerLock::Hold hold(lock_);
    return Translated([&] { return program_.Render(format); });
  }

  // Metadata and docs come from functions in the object. tvm_ffi_orcjit does not look for them.
  ffi::Optional<ffi::String> CallGetter(const ffi::String& name) {
    const auto getter = Loaded().GetFunction(name);
    if (!getter.has_value()) return std::nullopt;
    return getter.value()().cast<ffi::String>();
  }

  // One thread compiles and loads while the others wait. If it fails, the next one tries.
  ModuleObj& Loaded(bool prefer_orclink = false) {
    if (ModuleObj* loaded = loaded_) return *loaded;
    const OwnerLock::Hold hold(lock_);
    if (ModuleObj* loaded = loaded_) return *loaded;
    if (!hold.outermost()) {
      Raise("RuntimeError", "cannot look up a function of " + program_.name() +
                                " from a constructor that its load is running");
    }
    const Loader loader(inputs_, program_.name(), prefer_orclink);
    const std::string& object =
        Translated([&]() -> const std::string& { return program_.RunnableObject(); });
    ModuleObj* loaded = loaded_owner_.emplace(loader.Load(object, imports_)).operator->();
    loaded_ = loaded;
    return *loaded;
  }

  const LinkInputs inputs_;
  mutable OwnerLock lock_;  // Guards the program, the imports and the load.
  mutable Program program_;
  std::optional<ffi::Module> loaded_owner_;
  std::atomic<ModuleObj*> loaded_ = nullptr;
};

}  // namespace

ffi::Module MakeLlvmModule(std::string ir, std::string source, Options options, LinkInputs inputs) {
  std::string name = inputs.name.empty() ? std::move(source) : inputs.name;
  return Translated([&] {
    return ffi::Module(ffi::make_object<LlvmModule>(std::move(ir), std::move(name),
                                                    std::move(options), std::move(inputs)));
  });
}

ffi::Optional<ffi::Module> LoadedModule(const ffi::Module& module) {
  if (module->kind() != LlvmModule::kKind.data()) return std::nullopt;
  return static_cast<LlvmModule*>(module.operator->())->LoadedByOrclink();
}

}  // namespace orclink_llvm
