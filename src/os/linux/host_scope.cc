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

#include "os/linux/system.h"

namespace orclink::os {
namespace {

ProcessScope& Scope() { return LinuxSystem::Get().scope; }

// "f@V" and "f@@V" ask for version V of f.
std::pair<std::string_view, std::string_view> SplitVersion(std::string_view name) {
  auto [plain, version] = Split(name, '@');
  ConsumePrefix(version, "@");
  return {plain, version};
}

// Before 2.33, glibc has these only in libc_nonshared.a. A library that was built for such a glibc,
// as this one then was, holds copies.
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

std::shared_ptr<HostScope> LinuxSystem::NameLibraries(std::span<const std::string> words) {
  {
    const auto lock = Lock();
    for (const std::shared_ptr<HostScope>& known : fixed_scopes_) {
      if (known && std::ranges::equal(known->libraries, words)) return known;
    }
  }
  const auto named = std::make_shared<LinuxScope>(words);
  if (named->IsFixedBy(words)) {
    const auto lock = Lock();
    fixed_scopes_[fixed_scope_count_++ % fixed_scopes_.size()] = named;
  }
  return named;
}

bool LinuxScope::IsFixedBy(std::span<const std::string> words) const {
  return search_.unopened.empty() && archives.empty() && std::ranges::equal(libraries, words);
}

LinuxScope::LinuxScope(std::span<const std::string> words) : search_(words) {
  for (const NamedLibrary* library : search_.shared) libraries.push_back(library->word);
  archives = std::move(search_.archives);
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
  return needed;
}

void LinuxScope::OpenBoundTo(std::span<const Export> offered, FunctionRef<void()> finish_module) {
  CarrierPlan plan;
  std::ranges::remove_copy_if(offered, std::back_inserter(plan.exports), &Export::is_thread_local);
  if (plan.exports.size() < offered.size()) plan.needed = {exporting_carrier};
  std::exception_ptr failure;  // It cannot pass through dlopen.
  plan.before_constructors = [&](void* handle) {
    opening_ = handle;
    try {
      finish_module();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  Open(std::move(plan));
  if (failure) std::rethrow_exception(failure);
}

// Everything is bound now, so that a symbol which a library lacks is an error and not an abort
// later. Several libraries are opened as one carrier's dependencies, so that they see each other.
void LinuxScope::Open(CarrierPlan plan) {
  const bool is_alone = libraries.size() == 1 && !plan.before_constructors;
  if (!is_alone || !OpenLibrary(libraries.front(), RTLD_NOW)) {
    std::ranges::move(NeededPaths(/*with_unopened=*/true), std::back_inserter(plan.needed));
    Carrier(plan, [&](const std::string& reason) {
      return Error(Concat("cannot open library ", Printable(search_.unopened.front().word),
                          libraries.size() > 1 ? " with the others: " : ": ", reason));
    }).KeepOpen();
  }
  for (const NamedLibrary*& library : search_.shared) {
    const NamedLibrary* open = Scope().FindOpenLibrary(library->word);
    if (!open)
      Fail("cannot open library ", Printable(library->word),
           ": it was replaced while it was opened");
    library = open;
  }
  search_.unopened.clear();
}

uint64_t LinuxScope::Snapshot() const { return HasOnlyOpenLibraries() ? CountFilesOpened() : 0; }

uint64_t LinuxScope::FindKnownExport(Name name, uint64_t snapshot) const {
  return Scope().FindIfSoleDefinition(name, search_.shared, snapshot).value_or(0);
}

std::optional<HostSymbol> LinuxScope::Find(Name name, bool used_as_thread_local) {
  // dlsym would allocate the variable dynamically, and glibc could then no longer move it to static
  // TLS for an initial-exec reference.
  if (used_as_thread_local && HasThreadLocal(name.text()))
    return HostSymbol{.is_thread_local = true};
  auto [plain, version] = SplitVersion(name.text());
  if (plain.size() < name.text().size()) name = plain;
  const NamedLibrary* supplier = nullptr;
  for (const NamedLibrary* library : search_.shared) {
    const auto definition = version.empty() ? library->tables.Find(plain) : std::nullopt;
    if (!definition || definition->is_compatibility) continue;
    version = definition->version;
    supplier = library;
    break;
  }
  auto symbol = Scope().FindGlobal(name, version);
  if (!symbol) symbol = FindAfterModule(name, version);
  if (symbol && supplier && HasOnlyOpenLibraries() && !symbol->is_thread_local)
    Scope().RememberExport(name, *supplier, symbol->address);
  if (symbol) return symbol;
  if (const auto address = FindNonsharedFunction(name.text())) return HostSymbol{*address};
  // libm.so is a linker script that adds libmvec when vectorised code needs it.
  const auto address = plain.starts_with("_ZGV")
                           ? LookUp(OpenLibrary("libmvec.so.1", RTLD_LAZY), plain)
                           : (version.empty() ? FindCompatibilitySymbol(plain) : std::nullopt);
  return address ? std::optional(HostSymbol{*address}) : std::nullopt;
}

std::optional<HostSymbol> LinuxScope::FindAfterModule(Name name, std::string_view version) const {
  const auto defines = [&](const NamedLibrary& library) {
    const auto definition = library.tables.Find(name.text());
    return definition &&
           (version.empty() || definition->version.empty() || definition->version == version);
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

// A reference with no version binds to a library's oldest one, even if that is kept only for old
// programs, as glibc's pthread_yield is. dlsym would not find it.
std::optional<uint64_t> LinuxScope::FindCompatibilitySymbol(std::string_view name) const {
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

bool LinuxScope::HasThreadLocal(std::string_view name) const {
  const CarrierPlan::Reference symbol = ReferenceTo(name);
  if (symbol.name.empty()) return false;
  for (const NamedLibrary& library : search_.unopened) {
    if (library.tables.Find(symbol.name))
      Fail("it uses the thread-local ", Demangled(name), " of ", Printable(library.word),
           ", which needs this module; link the two into one shared library");
  }
  const ScopeExit close_probe([] { LinuxSystem::Get().ReleaseDropped(/*everything=*/false); });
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
  const std::string plain(SplitVersion(name).first);
  for (const NamedLibrary* library : search_.shared) {
    if (const auto definition = library->tables.Find(plain))
      return {plain, std::string(definition->version), library->word};
  }
  return {plain};
}

std::vector<std::string> LinuxScope::NeededPaths(bool with_unopened) const {
  std::vector<std::string> paths;
  for (const NamedLibrary* library : search_.shared) {
    if (library->handle != Scope().runtimes && (library->handle || with_unopened))
      paths.push_back(library->word);
  }
  if (!Scope().own_path.empty()) paths.push_back(Scope().own_path);
  return paths;
}

bool LinuxScope::LibrariesReferTo(NameFilter filter) const {
  return std::ranges::any_of(search_.shared, [&](const NamedLibrary* library) {
    return library->tables.AnyUndefined([&](std::string_view name) { return filter(name, false); });
  });
}

bool LinuxScope::IsDefinedBeforeArchive(size_t index, std::string_view name) const {
  return std::ranges::any_of(
      std::span(search_.shared).first(search_.shared_before_archive[index]),
      [&](const NamedLibrary* library) { return library->tables.Find(name).has_value(); });
}

std::string LinuxScope::SupplierOf(std::string_view name) {
  const HostSymbol symbol = Find(name, /*used_as_thread_local=*/false).value_or(HostSymbol{});
  for (const NamedLibrary& library : search_.unopened) {
    if (symbol.is_deferred && library.tables.Find(name)) return library.word;
  }
  auto file = FindLoadedFile([&](const LoadedFile& file) {
    return (symbol.is_thread_local ? file.tls : file.extent).Contains(symbol.address);
  });
  // The C library forwards `time` and its kin to the kernel's code.
  if (file && std::string_view(file->path).starts_with("linux-vdso"))
    file = FileHolding(AsAddress(&gnu_get_libc_version));
  if (!file) return "";
  if (*file->path) return file->path;
  // In a program that is not position-independent, a library function's address is its PLT entry.
  if (!file->ReadTables().Find(SplitVersion(name).first))
    return ProcessScope::FindDefiningLibrary(name);
  return LinuxSystem::Get().NameFileHolding(file->extent.begin);
}

std::string LinuxSystem::NameFileHolding(uint64_t address) {
  const std::optional<LoadedFile> file = FileHolding(address);
  if (!file || *file->path) return file ? file->path : "";
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

}  // namespace orclink::os
