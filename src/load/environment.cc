#include "load/environment.h"

#include "load/process.h"
#include "load/read_inputs.h"
#include "os/pages.h"
#include "os/runtime.h"
#include "os/system.h"
#include "os/threads.h"

namespace orclink::load {
namespace {

using link::Import;

Import FromModule(const link::Definition& definition) {
  Import import{Import::Source::kModule, definition.address, &definition,
                definition.is_thread_local};
  import.is_function = definition.is_code;
  return import;
}

const os::Builtin* FindBuiltin(Name name) {
  const std::string_view plain = os::ObjectFormat().WithoutVersion(name.text());
  return Process::Get().builtins.Find(plain.size() < name.text().size() ? Name(plain) : name);
}

Import FromBuiltin(const os::Builtin& builtin) {
  return {.source = Import::Source::kBuiltin,
          .address = builtin.address,
          .is_compiler_helper = builtin.is_compiler_helper,
          .is_function = builtin.constant_size == 0,
          .module_argument = builtin.module_argument,
          .constant_size = builtin.constant_size};
}

Import FromHost(std::optional<os::HostSymbol> symbol) {
  if (!symbol) return {};
  return {.source = Import::Source::kHost,
          .address = symbol->is_thread_local ? 0 : symbol->address,
          .is_thread_local = symbol->is_thread_local,
          .is_deferred = symbol->is_deferred,
          .is_function = symbol->is_function};
}

}  // namespace

Environment::Environment(Instance& instance)
    : instance_(instance), modules_(instance.ListModules()) {
  page_size = os::PageSize();
  module = AsAddress(static_cast<os::ModuleServices*>(&instance));
  lazy_resolver = os::LazyResolverAddress();
  workers = os::SupplyOfWorkers();
}

// Only an archive named in `libraries` can have shared libraries or modules before it.
bool Environment::IsDefinedBefore(const format::Archive& archive, Name name) {
  const os::HostScope& host = instance_.host();
  const auto named = std::ranges::find(host.archives, archive.name(), &os::NamedArchive::path);
  if (named == host.archives.end()) return false;
  for (const auto& [instance, words_before] : instance_.options().modules) {
    if (words_before <= named->words_before && Instance::FindIn({&instance, 1}, name)) return true;
  }
  return host.IsDefinedBefore(*named, name.text());
}

std::shared_ptr<const format::Archive> Environment::AddDefaultLibrary(std::string_view name) {
  const Source source{instance_.host().AddDefaultLibrary(name)};
  if (source.name.empty()) return nullptr;
  const format::Inputs inputs = ReadInputs({&source, 1}, /*outlives_call=*/true);
  if (inputs.archives.empty())
    Fail("its default library ", Printable(source.name), " is not an archive");
  return inputs.archives.front().archive;
}

void Environment::OpenLibraries(ExportFilter module_offers) {
  needed_by_libraries = instance_.host().OpenUnlessTheyNeed(module_offers);
}

// Searches the caller's symbols, the builtins, the named modules and the host, in that order (see
// docs/linking.md). The link has already searched the module's objects and archives, and will
// search the helper archive last.
Import Environment::Find(Name name, bool is_hidden, bool used_as_thread_local) {
  if (const auto address = instance_.FindSupplied(name)) return {Import::Source::kCaller, *address};
  if (const os::Builtin* builtin = FindBuiltin(name)) return FromBuiltin(*builtin);
  if (is_hidden) return {};
  const link::Definition* in_module = Instance::FindIn(modules_, name);
  if (in_module && !os::IsAllocatorFunction(name)) return FromModule(*in_module);
  if (const auto symbol = instance_.host().Find(name, used_as_thread_local))
    return FromHost(symbol);
  // An allocator function that the host lacks.
  return in_module ? FromModule(*in_module) : Import();
}

Import Environment::FindInModules(Name name, uint64_t size) {
  const link::Definition* shared = Instance::FindIn(modules_, name);
  return shared && !shared->is_code && shared->size >= size ? FromModule(*shared) : Import();
}

Import Environment::FindSingleton(Name name, uint64_t size, bool is_thread_local) {
  return FromHost(instance_.host().FindSingleton(name, size, is_thread_local));
}

bool Environment::MayOverride(Name name) const { return os::IsAllocatorFunction(name); }

Import Environment::FindOverride(Name name) {
  const bool has_own_form = !os::FindInRuntimes(name);
  return has_own_form ? Import()
                      : FromHost(instance_.host().Find(name, /*used_as_thread_local=*/false));
}

std::shared_ptr<const format::Archive> Environment::HelperArchive() {
  return Process::Get().HelperArchive();
}

std::string Environment::FindDefiningLibrary(std::string_view name) {
  return Printable(os::FindDefiningLibrary(name));
}

}  // namespace orclink::load
