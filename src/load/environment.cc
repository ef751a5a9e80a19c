#include "load/environment.h"

#include "load/process.h"
#include "load/read_inputs.h"

namespace orclink::load {
namespace {

using link::Import;

Import FromModule(const link::Definition& definition) {
  Import import{Import::Source::kModule, definition.address, &definition,
                definition.is_thread_local};
  import.is_function = definition.is_code;
  return import;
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
  lazy_resolver = Process::Get().system.LazyResolverAddress();
}

std::optional<uint64_t> Environment::FindSupplied(Name name) const {
  const auto& find_symbol = instance_.options().find_symbol;
  return find_symbol ? find_symbol(name) : std::nullopt;
}

// Only an archive among `libraries` has any before it.
bool Environment::IsDefinedBefore(const format::Archive& archive, Name name) {
  const os::HostScope& host = instance_.host();
  const auto named = std::ranges::find(host.archives, archive.name());
  return named != host.archives.end() &&
         (Instance::FindIn(modules_, name) ||
          host.IsDefinedBeforeArchive(named - host.archives.begin(), name.text()));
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
  host_snapshot_ = instance_.host().Snapshot();
}

Import Environment::Find(Name name, bool is_hidden, bool used_as_thread_local) {
  if (const auto address = FindSupplied(name)) return {Import::Source::kCaller, *address};
  Process& process = Process::Get();
  const std::string_view plain = process.system.format().WithoutVersion(name.text());
  if (const os::Builtin* builtin =
          process.builtins.Find(plain.size() < name.text().size() ? Name(plain) : name)) {
    return {.source = Import::Source::kBuiltin,
            .address = builtin->address,
            .is_compiler_helper = builtin->is_compiler_helper,
            .is_function = builtin->constant_size == 0,
            .module_argument = builtin->module_argument,
            .constant_size = builtin->constant_size};
  }
  if (is_hidden) return {};
  const link::Definition* definition = Instance::FindIn(modules_, name);
  if (definition && !process.system.IsAllocatorFunction(name)) return FromModule(*definition);
  if (host_snapshot_ != 0 && !used_as_thread_local) {
    if (const uint64_t address = instance_.host().FindKnownExport(name, host_snapshot_))
      return {Import::Source::kHost, address};
  }
  const Import import = FromHost(instance_.host().Find(name, used_as_thread_local));
  return definition && import.source == Import::Source::kNowhere ? FromModule(*definition) : import;
}

Import Environment::FindOverride(Name name, bool is_weak_variable, uint64_t size) {
  // An inline variable, a static in an inline function or a type's identity must be one for a
  // module and those that it names. Each module has context slots of its own.
  if (is_weak_variable && !modules_.empty()) {
    const link::Definition* shared = Instance::FindIn(modules_, name);
    const bool is_slot = name.text().starts_with("__tvm_ffi_") || name.text().starts_with("__TVM");
    if (shared && !shared->is_code && shared->size >= size && !is_slot) return FromModule(*shared);
  }
  if (!Process::Get().system.IsAllocatorFunction(name)) return {};
  const bool has_own_form = !Process::Get().system.FindInRuntimes(name);
  return has_own_form ? Import()
                      : FromHost(instance_.host().Find(name, /*used_as_thread_local=*/false));
}

std::shared_ptr<const format::Archive> Environment::HelperArchive() {
  return Process::Get().HelperArchive();
}

std::string Environment::FindDefiningLibrary(std::string_view name) {
  return Printable(Process::Get().system.FindDefiningLibrary(name));
}

}  // namespace orclink::load
