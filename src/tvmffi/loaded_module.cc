#include "tvmffi/loaded_module.h"

#include <tvm/ffi/cast.h>
#include <tvm/ffi/memory.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "load/transaction.h"
#include "os/threads.h"
#include "tvmffi/context_slots.h"
#include "tvmffi/embedded_modules.h"
#include "tvmffi/errors.h"
#include "tvmffi/registration_lock.h"
#include "tvmffi/retention.h"
#include "tvmffi/state.h"

namespace orclink::tvmffi {
namespace {

namespace names = tvm::ffi::symbol;
using tvm::ffi::Module;
using tvm::ffi::ObjectPtr;
using tvm::ffi::Optional;
using tvm::ffi::String;

// Upstream's modules have the same kind, so this array's address is what identifies orclink's.
constexpr std::array<char, 7> kModuleKind = {"orcjit"};

// Keeps its module alive, and retains it if a call may leave a pointer into it.
class ExportedFunction final : public tvm::ffi::FunctionObj {
 public:
  ExportedFunction(LoadedModule* module, TVMFFISafeCallType entry)
      : module_(tvm::ffi::GetObjectPtr<LoadedModule>(module)), entry_(entry) {
    safe_call = Call;
    cpp_call = nullptr;
  }

 private:
  static int Call(void* handle, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
    TVM_FFI_SAFE_CALL_BEGIN();
    const auto& self = *static_cast<ExportedFunction*>(static_cast<FunctionObj*>(handle));
    self.module_->RetainBeforeCall();
    const int status = self.entry_(nullptr, args, count, result);
    if (MayPointIntoModule(result->type_index)) [[unlikely]] {
      self.module_->RetainByDefault("a call returned an object or a pointer");
    }
    if (status != 0) return status;
    TVM_FFI_SAFE_CALL_END();
  }

  ObjectPtr<LoadedModule> module_;
  TVMFFISafeCallType entry_;
};

}  // namespace

std::optional<std::string_view> ExportedName(const link::Definition& symbol) {
  std::string_view name = symbol.name.text();
  if (name.starts_with(names::tvm_ffi_metadata_prefix) ||
      name.starts_with(names::tvm_ffi_doc_prefix))
    return std::nullopt;
  const bool is_export = symbol.is_global && !symbol.is_hidden && symbol.is_code &&
                         ConsumePrefix(name, names::tvm_ffi_symbol_prefix);
  return is_export ? std::optional(name) : std::nullopt;
}

Module LoadedModule::Load(Request&& request) {
  return CallLoader(request.subject(), [&] {
    format::Inputs inputs = request.Read(/*outlives_call=*/false);
    const ObjectPtr<LoadedModule> module = Create(request);
    module->has_only_archives_ = inputs.objects.empty() && !inputs.archives.empty();
    Module root = module->LinkAndStart(std::move(inputs));
    if (request.keep_module_alive == true && root.get() != module.get())
      load::Process::Get().KeepUntilExit(std::make_shared<Module>(root));
    return root;
  });
}

Module LoadedModule::CreateLibrary(Request&& request) {
  request.options.grows = true;
  const ObjectPtr<LoadedModule> module =
      CallLoader(request.subject(), [&] { return Create(request); });
  if (!request.sources.empty()) module->Add(std::move(request));
  return Module(module);
}

LoadedModule* LoadedModule::From(const Module& module) {
  return module->kind() == kModuleKind.data() ? static_cast<LoadedModule*>(module.get()) : nullptr;
}

std::vector<LoadedModule*> LoadedModule::FindUnder(const Module& root) {
  std::vector<LoadedModule*> found;
  std::vector<Module> modules = {root};
  std::unordered_set<const void*> seen;
  for (size_t next = 0; next < modules.size(); ++next) {
    const Module module = modules[next];
    if (!seen.insert(module.get()).second) continue;
    if (LoadedModule* ours = From(module)) {
      found.push_back(ours);
    } else if (const auto compile = tvm::ffi::Function::GetGlobal("orclink_llvm.LoadedModule")) {
      if (const auto loaded = (*compile)(module).as<Module>()) modules.push_back(*loaded);
    }
    for (const tvm::ffi::Any& import : module->imports()) modules.push_back(import.cast<Module>());
  }
  if (found.empty())
    Throw("TypeError", Concat("this ", root->kind(),
                              " module was not loaded by orclink, and imports none that was"));
  return found;
}

ObjectPtr<LoadedModule> LoadedModule::Create(Request& request) {
  ObjectPtr<LoadedModule> module = tvm::ffi::make_object<LoadedModule>(request);
  module->instance_->owner = module;
  return module;
}

// Keeping the pages would not do: __tvm_ffi__library_ctx is a raw pointer to the module.
std::shared_ptr<void> ModuleInstance::HoldOwner() {
  return std::make_shared<ObjectPtr<LoadedModule>>(owner.lock());
}

LoadedModule::LoadedModule(Request& request)
    : keep_alive_(request.keep_module_alive),
      mmap_(request.mmap),
      named_modules_(request.named_modules),
      instance_(std::make_shared<ModuleInstance>(request.options, std::move(request.libraries))) {
  State& state = State::Get();
  const auto lock = os::Lock();
  older_ = std::exchange(state.newest_module, this);
  if (older_) older_->newer_ = this;
  ++state.live_modules;
}

LoadedModule::~LoadedModule() {
  instance_->Unload();
  State& state = State::Get();
  const auto lock = os::Lock();
  (newer_ ? newer_->older_ : state.newest_module) = older_;
  if (older_) older_->newer_ = newer_;
  --state.live_modules;
}

std::vector<std::shared_ptr<load::Instance>> LoadedModule::ListInstances() {
  std::vector<std::shared_ptr<load::Instance>> instances;
  const auto lock = os::Lock();
  for (const LoadedModule* module = State::Get().newest_module; module; module = module->older_)
    instances.push_back(module->instance_);
  std::ranges::reverse(instances);
  return instances;
}

void LoadedModule::Add(Request&& request) {
  CallLoader(request.subject(), [&] {
    request.mmap = mmap_;
    format::Inputs inputs = request.Read(/*outlives_call=*/true);
    load::CheckRelocations(inputs);
    CheckImportTreesOfLibrary(inputs);
    instance_->queue()->Stage(std::move(inputs));
  });
}

void LoadedModule::LinkStaged() {
  load::LinkQueue* queue = instance_->queue();
  if (!queue || queue->IsIdle()) return;
  CallLoader(instance_->options().name, [&] {
    queue->LinkStaged([&](format::Inputs inputs) { LinkAndStart(std::move(inputs)); });
  });
}

Module LoadedModule::LinkAndStart(format::Inputs inputs) {
  const bool grows = instance_->options().grows;
  load::Transaction transaction(*instance_, std::move(inputs));
  const auto cannot_load = [&] { return "cannot load " + Printable(transaction.label()) + ": "; };
  transaction.Link();
  const std::optional<ImportTree> tree =
      FindImportTree(transaction.link(), /*root_must_be_library=*/grows);
  // A constructor may yet register a deserialiser. If none will run, check now, while a failure
  // leaves nothing behind.
  if (tree && transaction.initializers().constructors.empty() &&
      !transaction.is_needed_by_libraries())
    RequireDeserializers(*tree, cannot_load());
  const ContextSlots slots = FindContextSlots(transaction, grows, static_cast<ModuleObj*>(this));
  {
    const RegistrationLock lock(*instance_, transaction);
    Fill(slots);
    transaction.Commit();
    // From here on the objects' own code runs, so a failure can no longer undo everything.
    ApplyRetention(transaction, slots);
    try {
      transaction.Construct();
    } catch (...) {
      RethrowAsLinkError(cannot_load() + "a constructor threw ");
    }
  }
  Module root = tvm::ffi::GetRef<Module>(this);
  if (tree) {
    // A deserialiser that keeps its bytes keeps a copy of `lender`, and so keeps the image loaded.
    const auto lender = std::make_shared<std::shared_ptr<void>>(instance_);
    root = ExpandImportTree(*tree, root, lender, cannot_load());
    for (const std::string_view kind : tree->ListKindsUnderLibrary()) NoteImport(kind);
    if (lender.use_count() == 1 && !grows)
      transaction.DiscardIfUnreferenced(Name(names::tvm_ffi_library_bin));
  }
  transaction.Publish();
  return root;
}

// retention.h gives the reasons.
void LoadedModule::ApplyRetention(const load::Transaction& transaction, const ContextSlots& slots) {
  if (keep_alive_ == true) instance_->Retain("it was loaded with keep_module_alive=True");
  if (instance_->is_retained() || (keep_alive_ && named_modules_.empty())) return;
  const std::optional<std::string_view> gpu_import = FindGpuImport(transaction.link());
  if (gpu_import || !ListKeepers(transaction.link(), slots, /*most=*/1).empty())
    is_retained_by_a_call_ = true;
  if (!is_retained_by_a_call_) return;
  const link::Initializers& initializers = transaction.initializers();
  if (gpu_import) {
    RetainByDefault(Concat("it uses ", Printable(*gpu_import), ", so it can launch GPU work"));
  } else if (!initializers.constructors.empty() || !initializers.callbacks.empty() ||
             !initializers.indirect_function_slots.empty()) {
    RetainByDefault("it has constructors");
  }
}

// keep_module_alive=False speaks for one module. Its code may run that of the modules that it
// names.
void LoadedModule::RetainNamedModules() {
  std::vector<LoadedModule*> callers = {this};
  while (!callers.empty()) {
    LoadedModule& caller = *callers.back();
    callers.pop_back();
    if (caller.has_run_) continue;
    for (LoadedModule* named : caller.named_modules_) {
      if (!named->keep_alive_ && named->is_retained_by_a_call_)
        named->instance_->Retain("a module that names it has run");
      callers.push_back(named);
    }
    caller.has_run_ = true;
  }
}

// A kernel passes its own data to the modules that it imports.
void LoadedModule::NoteImport(std::string_view kind) {
  is_retained_by_a_call_ = true;
  if (IsGpuModuleKind(kind)) RetainByDefault("it imports a module that can launch GPU work");
}

const char* LoadedModule::kind() const { return kModuleKind.data(); }

int LoadedModule::GetPropertyMask() const {
  return Module::kBinarySerializable | Module::kRunnable;
}

TVMFFISafeCallType LoadedModule::FindExport(std::string_view prefix, const String& name) {
  LinkStaged();
  const std::string_view text(name.data(), name.size());
  std::array<char, 256> joined;  // A buffer on the stack spares most lookups an allocation.
  const link::Definition* symbol = nullptr;
  if (prefix.size() + text.size() <= joined.size()) {
    std::ranges::copy(text, std::ranges::copy(prefix, joined.data()).out);
    symbol = instance_->Find(Name({joined.data(), prefix.size() + text.size()}));
  } else {
    symbol = instance_->Find(Name(Concat(prefix, text)));
  }
  return symbol && symbol->is_code && !symbol->is_hidden
             ? AsPointer<TVMFFISafeCallType>(symbol->address)
             : nullptr;
}

Optional<tvm::ffi::Function> LoadedModule::GetFunction(const String& name) {
  const TVMFFISafeCallType entry = FindExport(names::tvm_ffi_symbol_prefix, name);
  if (entry) {
    return tvm::ffi::details::ObjectUnsafe::ObjectRefFromObjectPtr<tvm::ffi::Function>(
        ObjectPtr<tvm::ffi::FunctionObj>(tvm::ffi::make_object<ExportedFunction>(this, entry)));
  }
  // Such a module is empty by mistake, and "no such function" would not say why.
  if (has_only_archives_ && imports().empty()) {
    Throw("AttributeError",
          Concat("the module has no function '", std::string(name),
                 "': it was loaded from archives alone, whose members are linked only "
                 "when an object needs them; pass orclink.whole_archive(...) to link them all"));
  }
  return std::nullopt;
}

bool LoadedModule::ImplementsFunction(const String& name) {
  return FindExport(names::tvm_ffi_symbol_prefix, name) != nullptr;
}

Optional<String> LoadedModule::GetFunctionMetadata(const String& name) {
  return CallTextGetter(names::tvm_ffi_metadata_prefix, name);
}

Optional<String> LoadedModule::GetFunctionDoc(const String& name) {
  return CallTextGetter(names::tvm_ffi_doc_prefix, name);
}

Optional<String> LoadedModule::CallTextGetter(std::string_view prefix, const String& name) {
  const TVMFFISafeCallType getter = FindExport(prefix, name);
  if (!getter) return std::nullopt;
  // A copy, since the original's deleter may be in this module.
  const auto text = tvm::ffi::Function::InvokeExternC(nullptr, getter).cast<String>();
  return String(text.data(), text.size());
}

// A growing library is linked now, because loaded code searches its imports under a global lock of
// tvm-ffi's. Linking there would deadlock if a constructor also searched its imports.
void LoadedModule::ImportModule(const Module& other) {
  if (LoadedModule* ours = From(other)) {
    ours->LinkStaged();
    ours->has_only_archives_ = false;  // A search must go on to the next import.
  }
  ModuleObj::ImportModule(other);
  NoteImport(other->kind());
}

}  // namespace orclink::tvmffi
