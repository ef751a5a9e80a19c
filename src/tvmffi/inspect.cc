#include "tvmffi/inspect.h"

#include <tvm/ffi/container/array.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "load/transaction.h"
#include "os/debugging.h"
#include "os/host_scope.h"
#include "tvmffi/context_slots.h"
#include "tvmffi/embedded_modules.h"
#include "tvmffi/error_wrappers.h"
#include "tvmffi/errors.h"
#include "tvmffi/loaded_module.h"
#include "tvmffi/retention.h"

namespace orclink::tvmffi {
namespace {

using tvm::ffi::Any;
using List = tvm::ffi::Array<Any>;
using Source = link::Import::Source;

constexpr const char* kSuppliedByLoader = "orclink";

std::string SupplierInHost(std::string_view name, load::Instance& instance) {
  const std::string path = instance.host().SupplierOf(name);
  return path.empty() ? "the process" : Printable(path);
}

Any SupplierOf(std::string_view name, const link::Import& import, load::Instance& instance) {
  if (import.source == Source::kNowhere) return nullptr;
  if (import.source == Source::kCaller) return "the symbols given";
  for (const load::Instance* module :
       import.source == Source::kModule ? instance.ListModules() : std::vector<load::Instance*>()) {
    if (module->Find(name) == import.definition) return Printable(module->Describe().name);
  }
  // A wrapper only adds frames to what libtvm_ffi does.
  return import.source == Source::kHost || FindErrorWrapper(name) ? SupplierInHost(name, instance)
                                                                  : kSuppliedByLoader;
}

Any ProviderOf(const ContextSlot& slot, load::Instance& instance) {
  if (slot.provider == ContextSlot::Provider::kModule) return kSuppliedByLoader;
  if (slot.provider == ContextSlot::Provider::kNone || !slot.value) return nullptr;
  const std::string_view function = Slice(slot.name.text(), 2);
  if (AsAddress(slot.value) == FindErrorWrapper(function))
    return SupplierInHost(function, instance);
  const std::string path = os::NameFileHolding(AsAddress(slot.value));
  return path.empty() ? "the process" : Printable(path);
}

List ListSlots(const ContextSlots& slots, load::Instance& instance) {
  NameTable<const ContextSlot*> last_offers;
  for (const ContextSlot& slot : slots) last_offers.Insert(slot.name).first = &slot;
  List list;
  for (const auto& [name, slot] : last_offers)
    list.push_back(
        Record{{"name", Printable(name.text())}, {"provider", ProviderOf(*slot, instance)}});
  return list;
}

List NameFunctions(const load::Image& image, const std::vector<uint64_t>& addresses) {
  const std::vector<os::NamedCode> functions = image.entry.ListFunctions();
  List names;
  for (const uint64_t address : addresses) {
    const auto next = std::ranges::upper_bound(
        functions, address, {}, [](const auto& function) { return function.range.begin; });
    names.push_back(next != functions.begin() && next[-1].range.Contains(address)
                        ? Demangled(next[-1].name)
                        : "0x" + Hex(address));
  }
  return names;
}

Record Describe(const load::Transaction& transaction, load::Instance& instance,
                const std::optional<ImportTree>& tree, const Any& diagnosis) {
  const link::Link& link = transaction.link();
  List files, exports, imports, embedded, kept_by;
  for (const format::Object* object : link.ListObjects()) files.push_back(Printable(object->name));
  // The summary comes from the link, which may have failed before it made an image.
  const link::Summary summary = link.Summarize();
  for (const std::string_view function : summary.visible_functions) {
    const auto name = ExportedName({.name = function, .is_global = true, .is_code = true});
    if (name) exports.push_back(Printable(*name));
  }
  const auto add_import = [&](Name symbol, const link::Import& import, bool is_weak) {
    const std::string_view name = symbol.text();
    imports.push_back(Record{{"name", Demangled(name)},
                             {"symbol", Printable(name)},
                             {"library", SupplierOf(name, import, instance)},
                             {"weak", is_weak}});
  };
  link.ForEachMissingImport(add_import);
  link.ForEachImport(add_import);
  for (const ImportTree::Node& node : tree.value_or(ImportTree()).nodes) {
    if (!node.IsLibrary())
      embedded.push_back(Record{{"kind", Printable(node.kind)},
                                {"has_loader", FindDeserializer(node).has_value()}});
  }
  const ContextSlots slots = FindContextSlots(transaction, /*grows=*/false, nullptr);
  for (const std::string_view name : ListKeepers(link, slots, SIZE_MAX))
    kept_by.push_back(Demangled(name));
  for (const std::string_view kind : tree.value_or(ImportTree()).ListKindsUnderLibrary())
    kept_by.push_back(Concat("an embedded ", Printable(kind), " module"));
  for (const os::Export& symbol : instance.host().exports)
    kept_by.push_back(Demangled(symbol.name));
  std::vector<uint64_t> destructors = transaction.initializers().priority_destructors;
  std::ranges::copy(transaction.initializers().destructors, std::back_inserter(destructors));
  std::ranges::reverse(destructors);
  return {
      {"name", Printable(transaction.label())},
      {"links", diagnosis == nullptr},
      {"error", diagnosis},
      {"objects", files},
      {"exports", exports},
      {"context_slots", ListSlots(slots, instance)},
      {"imports", imports},
      {"constructors", NameFunctions(transaction.image(), transaction.initializers().constructors)},
      {"destructors", NameFunctions(transaction.image(), destructors)},
      {"embedded_modules", embedded},
      {"code_bytes", static_cast<int64_t>(summary.code_bytes)},
      {"data_bytes", static_cast<int64_t>(summary.data_bytes)},
      {"freed_on_drop", diagnosis == nullptr ? Any(kept_by.empty()) : Any()},
      {"kept_by", kept_by}};
}

}  // namespace

Record Inspect(Request&& request) {
  return CallLoader(request.subject(), [&] {
    format::Inputs inputs = request.Read(/*outlives_call=*/false);
    Any diagnosis;  // The load would stop at the first error.
    const auto note = [&](const Error& error) {
      if (error.kind() == Error::Kind::kNoSuchFile) throw error;
      if (diagnosis == nullptr) diagnosis = PrintableLines(error.what());
    };
    std::optional<load::Instance> instance;
    try {
      instance.emplace(request.options, request.libraries);
    } catch (const Error& error) {
      note(error);
      instance.emplace(load::Options());
    }
    load::Transaction transaction(*instance, std::move(inputs));
    std::optional<ImportTree> tree;
    try {
      transaction.Link(note);
      tree = FindImportTree(transaction.link(), /*root_must_be_library=*/false);
    } catch (const Error& error) {
      note(error);
    }
    return Describe(transaction, *instance, tree, diagnosis);
  });
}

}  // namespace orclink::tvmffi
