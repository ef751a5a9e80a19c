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
constexpr const char* kOrclinkSession = "orclink.ExecutionSession";

bool Exists(const char* name) { return ffi::Function::GetGlobal(name).has_value(); }

bool HasSessionLoader() { return Exists(kDefaultSession) && Exists(kSessionLoad); }

// An orclink.Load without this function beside it takes neither symbols nor modules.
bool HasOrclink() { return Exists(kOrclinkLoad) && Exists("orclink.Address"); }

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

// orclink takes an object with the name to use in its errors and tools. Any other loader gets plain
// bytes, which is all that a loader must understand.
ffi::Any AsInput(const std::string& object, const std::string& name, bool is_for_orclink) {
  const ffi::Bytes bytes(object);
  if (!is_for_orclink) return bytes;
  return ffi::Array<ffi::Any>{ffi::String(ToValidUtf8(name)), bytes};
}

ffi::Module CallSession(const ffi::Any& session, const ffi::Any& object) {
  const ffi::Array<ffi::Any> objects{object};
  // Left to the loader, since tvm_ffi_orcjit refuses a name that is in use.
  const ffi::String name;
  try {
    return CallGlobal(kSessionLoad, session, objects, name, nullptr, nullptr).cast<ffi::Module>();
  } catch (const ffi::Error& error) {
    // Version 0.1.1 lacks the two paths of the C++ runtime, and only a call reveals a signature.
    // No loader reports a failed link or constructor as a TypeError.
    if (error.kind() != "TypeError") throw;
  }
  return CallGlobal(kSessionLoad, session, objects, name).cast<ffi::Module>();
}

// For the calls of a loader that does not know what the module is called.
template <typename Call>
ffi::Module NamingErrors(const std::string& name, const Call& call) {
  try {
    return call();
  } catch (const ffi::Error& error) {
    Raise(error.kind(), "cannot load " + name + ": " + error.message());
  }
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
  if (inputs_.NeedOrclink() && !HasOrclink()) {
    Raise("RuntimeError",
          "cannot load " + name_ +
              ": objects, libraries, symbols and name need orclink as the loader, and another is "
              "registered: run `pip install --upgrade orclink`, then `import orclink`");
  }
  uses_session_ =
      HasSessionLoader() && !(HasOrclink() && (prefer_orclink || inputs_.NeedOrclink()));
}

ffi::Module Loader::Load(const std::string& object, const ffi::Array<ffi::Any>& imports) const {
  if (uses_session_) return HandToSession(object, imports);
  const auto load = [&] { return WithImports(HandToOrclink(object), imports); };
  return HasOrclink() ? load() : NamingErrors(name_, load);
}

ffi::Module Loader::HandToOrclink(const std::string& object) const {
  const ffi::String name = ToValidUtf8(name_);
  ffi::Array<ffi::Any> objects{AsInput(object, name_, HasOrclink())};
  objects.insert(objects.end(), inputs_.objects.begin(), inputs_.objects.end());
  const ffi::Any module =
      inputs_.symbols.empty()
          ? CallGlobal(kOrclinkLoad, objects, inputs_.libraries, name, nullptr)
          : CallGlobal(kOrclinkLoad, objects, inputs_.libraries, name, nullptr, inputs_.symbols);
  return module.cast<ffi::Module>();
}

ffi::Module Loader::HandToSession(const std::string& object,
                                  const ffi::Array<ffi::Any>& imports) const {
  const ffi::Any session = CallGlobal(kDefaultSession);
  const bool is_orclink = session.GetTypeKey() == kOrclinkSession;
  const ObjectSymbols symbols = Translated([&] { return ReadSymbols(object); });
  const auto load = [&] {
    ffi::Module module =
        WithImports(CallSession(session, AsInput(object, name_, is_orclink)), imports);
    ForceLink(module, symbols);
    return module;
  };
  ffi::Module module = is_orclink ? load() : NamingErrors(name_, load);
  // orclink keeps such code mapped by itself; tvm_ffi_orcjit unmaps it with its last function.
  if (std::ranges::any_of(symbols.undefined, LetsCodeEscape)) {
    CallGlobal("ffi.ModuleGlobalsAdd", module);
  }
  return module;
}

}  // namespace orclink_llvm
