#include "os/linux/host_scope.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <exception>
#include <iterator>
#include <tuple>

#include "os/debugging.h"
#include "os/files.h"
#include "os/linux/cpu/host.h"
#include "os/linux/process_scope.h"
#include "os/system.h"
#include "os/threads.h"

namespace orclink::os {
namespace {

ProcessScope& Scope() { return ProcessScope::Get(); }

// "f@V" and "f@@V" ask for version V of f.
std::pair<std::string_view, std::string_view> SplitVersion(std::string_view name) {
  auto [plain, version] = Split(name, '@');
  ConsumePrefix(version, "@");
  return {plain, version};
}

// Before 2.33, glibc has these functions only in libc_nonshared.a, where dlsym cannot find them. If
// liborclink was built for such a glibc, it holds copies.
std::optional<uint64_t> FindNonsharedFunction(std::string_view name) {
  const std::initializer_list<std::pair<std::string_view, uint64_t>> functions = {
      {"stat", AsAddress(&stat)},       {"stat64", AsAddress(&stat64)},
      {"fstat", AsAddress(&fstat)},     {"fstat64", AsAddress(&fstat64)},
      {"lstat", AsAddress(&lstat)},     {"lstat64", AsAddress(&lstat64)},
      {"fstatat", AsAddress(&fstatat)}, {"fstatat64", AsAddress(&fstatat64)},
      {"mknod", AsAddress(&mknod)},     {"mknodat", AsAddress(&mknodat)}};
  for (const auto& [function, address] : functions) {
    if (function == name) return address;
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<HostScope> NameLibraries(const LibraryWords& words) {
  return std::make_unique<LinuxScope>(words);
}

LinuxScope::LinuxScope(const LibraryWords& words) : search_(FindLibraries(words)) {
  archives = std::move(search_.archives);
}

std::vector<std::string> LinuxScope::ListLibraries() const {
  std::vector<std::string> words;
  const auto lock = Lock();
  std::ranges::transform(search_.shared, std::back_inserter(words), &NamedLibrary::needed_name);
  return words;
}

void LinuxScope::RereadUnopened() {
  for (NamedLibrary& library : search_.unopened) {
    library.file = MapFile(library.path);
    library.tables = format::elf::SharedObject(library.file.bytes);
  }
}

std::vector<std::string> LinuxScope::OpenUnlessTheyNeed(NameFilter module_defines) {
  std::vector<std::string> needed;
  NameTable<bool> seen;
  for (const NamedLibrary& library : search_.unopened) {
    library.tables.ForEachReference([&](std::string_view name, bool has_own) {
      if (module_defines(name, has_own) && seen.Insert(name).second &&
          !Scope().FindGlobal(name, {}))
        needed.emplace_back(name);
    });
  }
  if (needed.empty() && !search_.unopened.empty()) Open({});
  // The module cannot use a thread-local of a library that opens after it. So where both define
  // one, the library gets the module's.
  for (const NamedLibrary& library : search_.unopened) {
    library.tables.ForEachReference([&](std::string_view name, bool has_own) {
      const auto definition = has_own ? library.tables.Find(name) : std::nullopt;
      if (definition && definition->is_thread_local && module_defines(name, false) &&
          seen.Insert(name).second)
        needed.emplace_back(name);
    });
  }
  files_opened_ = !search_.shared.empty() && search_.unopened.empty() ? CountFilesOpened() : 0;
  // The carrier's constructor finishes the module, so it must run first, and only one library can
  // ask to go first.
  for (const NamedLibrary& library : search_.unopened) {
    if (library.tables.Entry(DT_FLAGS_1) & DF_1_INITFIRST)
      Fail("a library uses the module's ", Demangled(needed.front()), ", but ",
           Printable(library.opened_by),
           " was linked with `-z initfirst`, which has constructors run before the module is "
           "ready; link it without that option");
  }
  return needed;
}

// The carrier asks for the deferred names, so that glibc refuses before any constructor runs if one
// is missing.
void LinuxScope::OpenBoundTo(std::span<const std::string_view> deferred,
                             FunctionRef<void(std::span<const uint64_t>)> finish_module) {
  CarrierPlan plan;
  std::ranges::remove_copy_if(exports, std::back_inserter(plan.exports), &Export::is_thread_local);
  if (plan.exports.size() < exports.size()) plan.needed = {exporting_carrier_};
  for (const std::string_view name : deferred)
    plan.queries.push_back({HostMachine().address, ReferenceTo(name)});
  std::vector<uint64_t> addresses(deferred.size());
  std::exception_ptr failure;  // An exception cannot pass through dlopen.
  plan.before_constructors = [&](void* handle, const uint64_t* answers) {
    opening_ = handle;
    for (size_t index = 0; index < addresses.size(); ++index) addresses[index] = answers[2 * index];
    try {
      finish_module(addresses);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  Open(std::move(plan));
  if (failure) std::rethrow_exception(failure);
}

// RTLD_NOW makes a symbol that a library lacks an error here, and not an abort later. Several
// libraries are opened as one carrier's dependencies, so that they see each other.
void LinuxScope::Open(CarrierPlan plan) {
  const std::string first = search_.unopened.front().opened_by;
  const bool is_alone =
      search_.shared.size() == 1 && !plan.before_constructors && search_.stray_dependencies.empty();
  if (!is_alone || !OpenLibrary(first, RTLD_NOW)) {
    std::ranges::move(NeededPaths(/*with_unopened=*/true), std::back_inserter(plan.needed));
    std::ranges::copy(search_.stray_dependencies, std::back_inserter(plan.needed));
    plan.run_path = search_.stray_folders;
    Carrier(plan, [&](const std::string& reason) {
      return Error(Concat("cannot open library ", Printable(first),
                          search_.shared.size() > 1 ? " with the others: " : ": ", reason));
    }).KeepOpen();
  }
  for (const NamedLibrary*& library : search_.shared) {
    const NamedLibrary* open = library->handle ? library : Scope().FindOpenLibrary(library->word);
    if (!open)
      Fail("cannot open library ", Printable(library->opened_by),
           ": it was replaced while it was opened");
    const auto lock = Lock();
    library = open;
  }
  search_.unopened.clear();
}

// Searches the host for a name, which may carry a version, in the order of docs/linking.md. Two
// shortcuts come first: for thread-locals, and for a cached name that only one open file defines.
std::optional<HostSymbol> LinuxScope::Find(Name spelled, bool used_as_thread_local) {
  // A thread-local is found without dlsym, which would allocate the variable dynamically. glibc
  // could then no longer move it to static TLS for an initial-exec reference.
  if (used_as_thread_local && HasThreadLocal(spelled.text()))
    return HostSymbol{.is_thread_local = true};
  if (const auto address = Scope().FindSoleDefinition(spelled, search_.shared, files_opened_))
    return HostSymbol{*address};

  const CarrierPlan::Reference reference = ReferenceTo(spelled.text());
  const Name name = reference.name.size() < spelled.text().size() ? reference.name : spelled;
  const std::string_view version = reference.version;
  // First, libgcc's arithmetic helpers and the global scope. Next, the named libraries, the
  // runtimes, and what the named libraries depend on.
  auto symbol = Scope().FindGlobal(name, version);
  if (!symbol) symbol = FindAfterModule(name, version);
  if (symbol && !reference.library.empty())
    Scope().RememberExport(spelled, symbol->address, search_.shared);
  if (symbol) return symbol;
  // Last, what ld would find but dlsym does not: libc_nonshared.a, libmvec (which the linker script
  // libm.so adds for the vector functions, named _ZGV...) and compatibility symbols.
  std::optional<uint64_t> address = FindNonsharedFunction(name.text());
  if (!address && name.text().starts_with("_ZGV"))
    address = LookUp(OpenLibrary("libmvec.so.1", RTLD_LAZY), name.text());
  if (!address && version.empty()) address = FindCompatibilitySymbol(name.text());
  return address ? std::optional(HostSymbol{*address}) : std::nullopt;
}

std::optional<HostSymbol> LinuxScope::FindSingleton(Name name, uint64_t size,
                                                    bool is_thread_local) {
  const auto has_it = [&](const format::elf::SharedObject& tables) {
    const auto definition = tables.Find(name.text());
    return definition && definition->is_variable && definition->size == size &&
           definition->is_thread_local == is_thread_local;
  };
  const NamedLibrary* unopened = FindUnopenedSupplier(name.text());
  if (is_thread_local) {
    const bool is_worth_a_probe = !unopened && FindLoadedFile([&](const LoadedFile& file) {
      return has_it(file.ReadTables());
    });
    if (is_worth_a_probe && HasThreadLocal(name.text())) return HostSymbol{.is_thread_local = true};
    return std::nullopt;
  }
  auto symbol = Scope().FindGlobal(name, {});
  if (!symbol) symbol = FindAfterModule(name, {});
  if (!symbol) return std::nullopt;
  const auto file = symbol->is_deferred ? std::nullopt : FileHolding(symbol->address);
  return (file ? has_it(file->ReadTables()) : unopened && has_it(unopened->tables)) ? symbol
                                                                                    : std::nullopt;
}

std::optional<HostSymbol> LinuxScope::FindAfterModule(Name name, std::string_view version) {
  const auto defines = [&](const NamedLibrary& library) {
    const auto definition = library.tables.Find(name.text());
    if (!definition) return false;
    // With no version, the dynamic loader takes a compatibility symbol only if it has the oldest
    // version.
    if (version.empty()) return !definition->is_compatibility || definition->is_oldest;
    return definition->version.empty() || definition->version == version;
  };
  std::optional<uint64_t> address;
  for (const NamedLibrary* library : search_.shared) {
    const auto definition = address ? std::nullopt : library->tables.Find(name.text());
    if (!definition) continue;
    if (!library->handle && !opening_) {
      if (defines(*library)) return HostSymbol{.is_deferred = true};
      continue;
    }
    address = LookUp(library->handle ? library->handle : opening_, name.text(), version);
    if (address) return HostSymbol{*address, definition->is_thread_local};
  }
  address = version.empty() ? Scope().FindInRuntimes(name)
                            : LookUp(Scope().runtimes, name.text(), version);
  for (const NamedLibrary* library : search_.shared) {
    if (!address)
      address = LookUp(library->handle ? library->handle : opening_, name.text(), version);
  }
  if (address) return ProcessScope::Classify(*address);
  if (!opening_ && std::ranges::any_of(search_.unopened, defines))
    return HostSymbol{.is_deferred = true};
  return std::nullopt;
}

// A reference with no version binds to a library's oldest version, even if that version is kept
// only for old programs, as glibc's pthread_yield is. dlsym would not find it.
std::optional<uint64_t> LinuxScope::FindCompatibilitySymbol(std::string_view name) {
  std::string version;
  FindLoadedFile([&](const LoadedFile& file) {
    const auto definition = *file.path ? file.ReadTables().Find(name) : std::nullopt;
    if (definition && definition->is_compatibility && definition->is_oldest)
      version = definition->version;
    return !version.empty();
  });
  if (version.empty()) return std::nullopt;
  auto symbol = Scope().FindGlobal(name, version);
  if (!symbol) symbol = FindAfterModule(name, version);
  return symbol ? std::optional(symbol->address) : std::nullopt;
}

const NamedLibrary* LinuxScope::FindUnopenedSupplier(std::string_view name) const {
  for (const NamedLibrary& library : search_.unopened) {
    if (library.tables.Find(SplitVersion(name).first)) return &library;
  }
  return nullptr;
}

bool LinuxScope::HasThreadLocal(std::string_view name) const {
  const CarrierPlan::Reference symbol = ReferenceTo(name);
  if (symbol.name.empty()) return false;
  if (const NamedLibrary* library = FindUnopenedSupplier(name))
    Fail("it uses the thread-local ", Demangled(name), " of ", Printable(library->opened_by),
         ", which needs this module; link the two into one shared library");
  const ScopeExit close_probe([] { ReleaseDropped(/*everything=*/false); });
  const Carrier probe(
      {.needed = NeededPaths(),
       .queries = {{HostMachine().tls_module, symbol}, {HostMachine().tls_block_offset, symbol}}},
      [&](const std::string& reason) {
        return Error(Concat("cannot look for the thread-local ", Demangled(name), ": ", reason));
      });
  return FindLoadedFile([&](const LoadedFile& file) {
           const auto definition = file.tls_module == *probe.Answer(0)
                                       ? file.ReadTables().Find(symbol.name)
                                       : std::nullopt;
           return definition && definition->is_thread_local;
         })
      .has_value();
}

CarrierPlan::Reference LinuxScope::ReferenceTo(std::string_view name) const {
  const auto [plain, version] = SplitVersion(name);
  CarrierPlan::Reference reference{plain, version};
  const auto gives_version = [&](const NamedLibrary& library) {
    const auto definition = library.tables.Find(reference.name);
    if (!definition || (reference.version.empty() ? definition->is_compatibility
                                                  : definition->version != reference.version))
      return false;
    reference.version = definition->version;
    reference.library = library.needed_name();
    return true;
  };
  // A version that the object itself asks for may be a dependency's.
  if (std::ranges::none_of(search_.shared,
                           [&](auto* library) { return gives_version(*library); }) &&
      !version.empty())
    std::ignore = std::ranges::any_of(search_.unopened, gives_version);
  return reference;
}

std::vector<std::string> LinuxScope::NeededPaths(bool with_unopened) const {
  std::vector<std::string> paths;
  for (const NamedLibrary* library : search_.shared) {
    if (library->handle != Scope().runtimes && (library->handle || with_unopened))
      paths.push_back(library->needed_name());
  }
  if (!Scope().own_path.empty()) paths.push_back(Scope().own_path);
  return paths;
}

bool LinuxScope::LibrariesReferTo(NameFilter filter) const {
  return std::ranges::any_of(search_.shared, [&](const NamedLibrary* library) {
    return library->tables.AnyUndefined([&](std::string_view name) { return filter(name, false); });
  });
}

bool LinuxScope::IsDefinedBefore(const NamedArchive& archive, std::string_view name) const {
  return std::ranges::any_of(
      std::span(search_.shared).first(archive.libraries_before),
      [&](const NamedLibrary* library) { return library->tables.Find(name).has_value(); });
}

std::string LinuxScope::SupplierOf(std::string_view name) {
  const HostSymbol symbol = Find(name, /*used_as_thread_local=*/false).value_or(HostSymbol{});
  if (symbol.is_deferred) return FindUnopenedSupplier(name)->opened_by;
  auto file = FindLoadedFile([&](const LoadedFile& file) {
    return (symbol.is_thread_local ? file.tls : file.extent).Contains(symbol.address);
  });
  // The C library forwards `time` and similar functions to the vDSO.
  if (file && std::string_view(file->path).starts_with("linux-vdso"))
    file = FileHolding(AsAddress(&gnu_get_libc_version));
  if (!file) return "";
  if (*file->path) return file->path;
  // In a program that is not position-independent, a library function's address is its PLT entry.
  if (!file->ReadTables().Find(SplitVersion(name).first)) return FindDefiningLibrary(name);
  return NameFileHolding(file->extent.begin);
}

std::string NameFileHolding(uint64_t address) {
  const std::optional<LoadedFile> file = FileHolding(address);
  if (!file || *file->path) return file ? file->path : "";
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

}  // namespace orclink::os
