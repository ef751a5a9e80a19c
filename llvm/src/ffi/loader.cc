#include "ffi/loader.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "compiler/object_symbols.h"
#include "compiler/summary.h"
#include "ffi/errors.h"

namespace orclink_llvm {
namespace {

namespace ffi = tvm::ffi;

constexpr const char* kDefaultSession = "tvm_ffi_orcjit.GlobalDefaultSession";
constexpr const char* kSessionLoad = "tvm_ffi_orcjit.SessionLoadModule";
constexpr const char* kOrclinkLoad = "orclink.Load";

bool Exists(const char* name) { return ffi::Function::GetGlobal(name).has_value(); }

bool HasSessionLoader() { return Exists(kDefaultSession) && Exists(kSessionLoad); }

template <typename... Args>
ffi::Any CallGlobal(const char* name, const Args&... args) {
  return ffi::Function::GetGlobalRequired(name)(args...);
}

// Whether code that imports `symbol` can leave pointers to itself behind: an FFI object, whose
// deleter lies in the code that allocated it, or a registration.
bool LetsCodeEscape(std::string_view symbol) {
  static constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "_Znw", "_Zna",
       "TVMFFIGetCustomAllocator", "TVMFFIFunctionCreate", "TVMFFIFunctionSetGlobal",
       "TVMFFIObjectCreateOpaque", "TVMFFITensorFromDLPack", "TVMFFITypeRegister",
       "TVMFFIEnvModRegister", "__cxa_thread_atexit"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return symbol.starts_with(prefix); });
}

// tvm_ffi_orcjit links at the first lookup of a symbol that the object defines, and a module that
// failed then stays broken. Provoke that now, while the module can still be discarded.
void ForceLink(const ffi::Module& module, const ObjectSymbols& symbols) {
  for (std::string_view name : symbols.exported_functions) {
    if (!name.starts_with(kExportPrefix)) continue;
    name.remove_prefix(kExportPrefix.size());
    module->GetFunction(ffi::String(name.data(), name.size()));
    return;
  }
}

ffi::Module CallSession(const std::string& object) {
  const ffi::Array<ffi::Any> objects{ffi::Bytes(object)};
  // Left to the loader, since tvm_ffi_orcjit refuses a name that is in use.
  const ffi::String name;
  const ffi::Any session = CallGlobal(kDefaultSession);
  try {
    return CallGlobal(kSessionLoad, session, objects, name, nullptr, nullptr).cast<ffi::Module>();
  } catch (const ffi::Error& error) {
    // Version 0.1.1 lacks the two paths of the C++ runtime, and only a call reveals a signature.
    if (error.kind() != "TypeError" || error.message().find("arg") == std::string::npos) throw;
  }
  return CallGlobal(kSessionLoad, session, objects, name).cast<ffi::Module>();
}

ffi::Module WithImports(ffi::Module module, const ffi::Array<ffi::Any>& imports) {
  for (const ffi::Any& import : imports) module->ImportModule(import.cast<ffi::Module>());
  return module;
}

}  // namespace

bool Loader::IsRegistered() { return HasSessionLoader() || Exists(kOrclinkLoad); }

Loader::Loader(LinkInputs inputs, std::string name, bool prefer_orclink)
    : inputs_(std::move(inputs)), name_(std::move(name)) {
  if (!IsRegistered()) {
    Raise("RuntimeError", "running " + name_ +
                              " needs an object loader, and none is registered: "
                              "run `pip install orclink`, then `import orclink`");
  }
  const bool has_orclink = Exists(kOrclinkLoad);
  if (inputs_.NeedOrclink() && !has_orclink) {
    Raise("RuntimeError",
          "cannot load " + name_ +
              ": objects, libraries, symbols and name need orclink as the loader, and only "
              "tvm_ffi_orcjit is registered: run `pip install orclink`, then `import orclink`");
  }
  uses_session_ = HasSessionLoader() && !(has_orclink && (prefer_orclink || inputs_.NeedOrclink()));
}

ffi::Module Loader::Load(const std::string& object, const ffi::Array<ffi::Any>& imports) const {
  if (!uses_session_) return WithImports(HandToOrclink(object), imports);
  try {
    return HandToSession(object, imports);
  } catch (const ffi::Error& error) {
    Raise(error.kind(), "cannot load " + name_ + ": " + error.message());
  }
}

ffi::Module Loader::HandToOrclink(const std::string& object) const {
  const ffi::String name = ToValidUtf8(name_);
  ffi::Array<ffi::Any> objects{ffi::Bytes(object)};
  objects.insert(objects.end(), inputs_.objects.begin(), inputs_.objects.end());
  const ffi::Any module =
      inputs_.symbols.empty()
          ? CallGlobal(kOrclinkLoad, objects, inputs_.libraries, name, nullptr)
          : CallGlobal(kOrclinkLoad, objects, inputs_.libraries, name, nullptr, inputs_.symbols);
  return module.cast<ffi::Module>();
}

ffi::Module Loader::HandToSession(const std::string& object,
                                  const ffi::Array<ffi::Any>& imports) const {
  ffi::Module module = WithImports(CallSession(object), imports);
  const ObjectSymbols symbols = Translated([&] { return ReadSymbols(object); });
  ForceLink(module, symbols);
  // orclink keeps such code mapped by itself; tvm_ffi_orcjit unmaps it with its last function.
  if (std::ranges::any_of(symbols.undefined, LetsCodeEscape)) {
    CallGlobal("ffi.ModuleGlobalsAdd", module);
  }
  return module;
}

}  // namespace orclink_llvm
