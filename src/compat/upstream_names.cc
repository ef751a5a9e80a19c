#include "compat/upstream_names.h"

#include <tvm/ffi/container/variant.h>
#include <tvm/ffi/function.h>

#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compat/session.h"
#include "orclink/orclink.h"
#include "os/threads.h"
#include "tvmffi/errors.h"

namespace orclink::compat {
namespace {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Function;
using tvm::ffi::Module;
using tvm::ffi::String;

using OptionalPath = tvm::ffi::Optional<String>;
using OrcRuntime = tvm::ffi::Optional<tvm::ffi::Variant<String, tvm::ffi::Bytes>>;

constexpr std::string_view kDefaultSessionName = "tvm_ffi_orcjit.GlobalDefaultSession";
constexpr std::string_view kSharedLibraryLoader = "ffi.Module.load_from_file.so";
// Registered by the Python package, to make `import tvm_ffi_orcjit` give ours.
constexpr std::string_view kImportRedirector = "orclink.RedirectUpstreamImports";

// tvm-ffi's table of global functions has no lock, so the loader's lock guards its use here.
struct Takeover {
  static Takeover& Get() { return *instance; }

  // The session is made on first use, because on Windows liborclink's initialiser runs before
  // Session has a type index.
  tvm::ffi::ObjectRef DefaultSession() {
    const auto lock = os::Lock();
    if (!default_session.defined())
      default_session = tvm::ffi::ObjectRef(tvm::ffi::make_object<Session>(0));
    return default_session;
  }

  inline static Takeover* instance = nullptr;
  tvm::ffi::ObjectRef default_session;
  std::vector<std::pair<std::string_view, Function>> upstream_functions;
  // Never released: compiled code caches the functions that it looks up without owning them.
  std::vector<Function> replaced_functions;
  std::atomic<bool> is_installed = false;
  std::atomic<bool> imports_are_redirected = false;
  bool loader_is_guarded = false;
};

// A session that upstream made stands for the default one.
const Session& SessionOf(AnyView session) {
  if (const auto* ours = session.as<Session>()) return *ours;
  if (session.GetTypeKey() == "tvm_ffi_orcjit.ExecutionSession")
    return *Takeover::Get().DefaultSession().as<Session>();
  tvmffi::Throw("TypeError", "expected an ExecutionSession, not " + session.GetTypeKey());
}

// `runtime_library` and `runtime_archive` are the C++ runtime of the objects' compiler.
Module LoadInSession(AnyView session, AnyView objects, const String& name,
                     AnyView keep_module_alive, const OptionalPath& runtime_library,
                     const OptionalPath& runtime_archive) {
  const Session& owner = SessionOf(session);
  tvmffi::Request request(objects, nullptr, name, keep_module_alive);
  if (!runtime_library.value_or("").empty()) request.libraries.emplace_back(*runtime_library);
  if (!runtime_archive.value_or("").empty()) request.sources.push_back({*runtime_archive});
  return owner.Load(std::move(request));
}

// Undefined symbols get their own error kind, so that the Python package can retry with the
// compiler's C++ runtime.
Module LoadInSessionForPython(AnyView session, AnyView objects, const String& name, AnyView keep,
                              const OptionalPath& library, const OptionalPath& archive) try {
  return LoadInSession(session, objects, name, keep, library, archive);
} catch (const tvmffi::UndefinedSymbolError& error) {
  tvmffi::Throw("orclink.UndefinedSymbolError", error.message());
}

// (session, objects, name[, cxx_runtime_path[, libstdcxx_nonshared_path]])
void SessionLoadModule(tvm::ffi::PackedArgs arguments, Any* result) {
  const int count = arguments.size();
  if (count < 3 || count > 5) {
    tvmffi::Throw("TypeError",
                  Concat("tvm_ffi_orcjit.SessionLoadModule takes 3 to 5 arguments, not ", count));
  }
  const auto path = [&](int index) {
    return index < count ? arguments[index].cast<OptionalPath>() : OptionalPath();
  };
  *result = LoadInSession(arguments[0], arguments[1], arguments[2].cast<String>(), nullptr, path(3),
                          path(4));
}

// orclink has no use for an ORC runtime.
tvm::ffi::ObjectRef CreateSession(const OrcRuntime& /*orc_rt*/, int64_t slab_size) {
  return tvm::ffi::ObjectRef(tvm::ffi::make_object<Session>(slab_size));
}

void ReplaceGlobal(std::string_view name, const Function& function) {
  if (std::optional<Function> old = Function::GetGlobal(name)) {
    if (old->same_as(function)) return;
    Takeover::Get().replaced_functions.push_back(std::move(*old));
  }
  Function::SetGlobal(name, function, /*override=*/true);
}

// Upstream's library aborts the process if a name that it registers is taken. So we give the names
// up while it is opened, and take them again.
Any LoadUpstreamLibrary(const Function& load, const String& path, const String& format) {
  const Function remove = Function::GetGlobalRequired("ffi.FunctionRemoveGlobal");
  {
    const auto lock = os::Lock();
    for (const auto& [name, function] : Takeover::Get().upstream_functions) {
      ReplaceGlobal(name, function);
      remove(String(name.data(), name.size()));
    }
  }
  const auto take_names_again = [] {
    const auto lock = os::Lock();
    for (const auto& [name, function] : Takeover::Get().upstream_functions) {
      // Without our Python package, upstream's package is being imported, and its methods exist
      // only on its own sessions. So upstream keeps the default session, which SessionOf accepts.
      if (name == kDefaultSessionName && !Takeover::Get().imports_are_redirected &&
          Function::GetGlobal(name)) {
        continue;
      }
      ReplaceGlobal(name, function);
    }
  };
  Any library;
  try {
    library = load(path, format);
  } catch (...) {
    take_names_again();
    throw;
  }
  take_names_again();
  return library;
}

void GuardSharedLibraryLoader() {
  if (std::exchange(Takeover::Get().loader_is_guarded, true)) return;
  const std::optional<Function> load = Function::GetGlobal(kSharedLibraryLoader);
  if (!load) return;
  const auto guarded = [load = *load](const String& path, const String& format) {
    std::string_view file(path.data(), path.size());
    file.remove_prefix(file.find_last_of("/\\") + 1);
    ConsumePrefix(file, "lib");
    if (Split(file, '.').first == "tvm_ffi_orcjit") return LoadUpstreamLibrary(load, path, format);
    return load(path, format);
  };
  ReplaceGlobal(kSharedLibraryLoader, Function::FromTyped(guarded));
}

}  // namespace

void Initialize() {
  // The headers of some releases of tvm-ffi register a type only at its first use.
  Session::RuntimeTypeIndex();
  Takeover::instance = new Takeover;
  Takeover::Get().upstream_functions = {
      {kDefaultSessionName, Function::FromTyped([] { return Takeover::Get().DefaultSession(); })},
      {"tvm_ffi_orcjit.ExecutionSession", Function::FromTyped(CreateSession, "ExecutionSession")},
      {"tvm_ffi_orcjit.SessionLoadModule", Function::FromPacked(SessionLoadModule)},
      {"tvm_ffi_orcjit.SessionClearFreeSlabs",
       Function::FromTyped([](AnyView session) { return SessionOf(session).ClearFreeSlabs(); })}};
  Function::SetGlobal("orclink.Install", Function::FromTyped(Install));
  Function::SetGlobal("orclink.IsInstalled",
                      Function::FromTyped([] { return Takeover::Get().is_installed.load(); }));
  Function::SetGlobal("orclink.SessionLoad", Function::FromTyped(LoadInSessionForPython));
}

}  // namespace orclink::compat

void orclink::Install() {
  using namespace compat;
  std::optional<Function> redirect_imports;
  {
    const auto lock = os::Lock();
    // If upstream's library is open already, it will not register anything again.
    if (!Function::GetGlobal(kDefaultSessionName)) GuardSharedLibraryLoader();
    for (const auto& [name, function] : Takeover::Get().upstream_functions)
      ReplaceGlobal(name, function);
    Takeover::Get().is_installed = true;
    redirect_imports = Function::GetGlobal(kImportRedirector);
  }
  if (!redirect_imports) return;
  (*redirect_imports)();
  Takeover::Get().imports_are_redirected = true;
}
