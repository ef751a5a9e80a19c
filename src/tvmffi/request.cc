#include "tvmffi/request.h"

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>

#include <map>
#include <utility>

#include "os/threads.h"
#include "tvmffi/errors.h"
#include "tvmffi/loaded_module.h"
#include "tvmffi/tars.h"

namespace orclink::tvmffi {
namespace {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Array;
using tvm::ffi::Bytes;
using tvm::ffi::Map;
using tvm::ffi::String;

using Addresses = std::map<std::string, void*, std::less<>>;

// `owner` keeps whatever the addresses point at.
auto SearchIn(Addresses addresses, Any owner) {
  return [addresses = std::move(addresses),
          owner = std::move(owner)](Name name) -> std::optional<uint64_t> {
    const auto found = addresses.find(name.text());
    return found == addresses.end() ? std::nullopt : std::optional(AsAddress(found->second));
  };
}

// `given` is an address, or a pair of an address and its owner.
void* AddressIn(const Any& given, std::string_view name) {
  const auto pair = given.as<Array<Any>>();
  const Any value = pair && pair->size() == 2 ? (*pair)[0] : given;
  if (value.type_index() != kTVMFFIInt && value.type_index() != kTVMFFIOpaquePtr)
    Throw("TypeError", Concat("the symbol ", name, " needs an address, not ", value.GetTypeKey()));
  return value.type_index() == kTVMFFIInt ? AsPointer(value.cast<int64_t>()) : value.cast<void*>();
}

// Each answer is kept, since it may hold an owner.
auto AskResolver(tvm::ffi::Function resolve) {
  return [resolve = std::move(resolve),
          answers = std::make_shared<std::list<Any>>()](Name name) -> std::optional<uint64_t> {
    std::list<Any> answer = {resolve(String(Printable(name.text())))};
    if (answer.front() == nullptr) return std::nullopt;
    const uint64_t address = AsAddress(AddressIn(answer.front(), name.text()));
    const auto lock = os::Lock();
    answers->splice(answers->end(), answer);
    return address;
  };
}

}  // namespace

Request::Request(const std::vector<Input>& objects, const Options& given)
    : options{given.name}, libraries(given.libraries), keep_module_alive(given.keep_module_alive) {
  for (const Input& object : objects) sources.push_back({object.name, object.bytes});
  for (const Input& archive : given.whole_archives)
    sources.push_back({archive.name, archive.bytes, true});
  for (const tvm::ffi::Module& module : given.modules) AddModule(module);
  mmap = given.mmap;
  if (!given.symbols.empty())
    options.find_symbol = SearchIn({given.symbols.begin(), given.symbols.end()}, nullptr);
}

Request::Request(AnyView objects, AnyView named, AnyView name, AnyView keep, AnyView symbols,
                 AnyView may_map)
    : mmap(may_map != nullptr && may_map.cast<bool>()) {
  if (const auto items = objects.try_cast<Array<Any>>()) {
    for (const Any& item : *items) AddSource(item, /*is_whole_archive=*/false);
  } else {
    AddSource(objects, /*is_whole_archive=*/false);
  }
  if (named != nullptr) {
    const auto items = named.cast<Array<Any>>();
    libraries.reserve(items.size());
    for (const Any& library : items) {
      const auto module = library.as<tvm::ffi::Module>();
      module ? AddModule(*module) : libraries.push_back(library.cast<std::string>());
    }
  }
  if (name != nullptr) options.name = name.cast<std::string>();
  if (keep != nullptr) keep_module_alive = keep.cast<bool>();
  if (symbols != nullptr) SetSymbols(symbols);
}

format::Inputs Request::Read(bool outlives_call) {
  for (load::Source& source : sources) source.may_stay_mapped = mmap;
  return load::ReadInputs(sources, outlives_call, FindTarReader());
}

void Request::AddSource(AnyView item, bool is_whole_archive) {
  const auto add_bytes = [&](Bytes bytes, std::string name) {
    const Bytes& held = held_bytes_.emplace_back(std::move(bytes));
    sources.push_back(
        {std::move(name), std::string_view(held.data(), held.size()), is_whole_archive});
  };
  if (const auto path = item.try_cast<String>()) {
    sources.push_back({*path, std::nullopt, is_whole_archive});
  } else if (const auto view = item.try_cast<TVMFFIByteArray*>()) {
    sources.push_back({"", std::string_view((*view)->data, (*view)->size), is_whole_archive});
  } else if (auto bytes = item.try_cast<Bytes>()) {
    add_bytes(std::move(*bytes), "");
  } else if (const auto pair = item.try_cast<Array<Any>>(); pair && pair->size() == 2) {
    add_bytes((*pair)[1].cast<Bytes>(), (*pair)[0].cast<String>());
  } else if (pair && pair->size() == 4) {
    // An array would copy large bytes, so Python passes their name, address, size and owner.
    const std::string_view content(AsPointer((*pair)[1].cast<int64_t>()),
                                   (*pair)[2].cast<size_t>());
    sources.push_back({(*pair)[0].cast<String>(), content, is_whole_archive});
  } else if (const auto map = item.try_cast<Map<String, Any>>();
             map && map->count("whole_archive") && !is_whole_archive) {
    AddSource(map->at("whole_archive"), /*is_whole_archive=*/true);
  } else {
    Throw("TypeError", "an object is a path or bytes, not " + item.GetTypeKey());
  }
}

void Request::AddModule(const tvm::ffi::Module& module) {
  held_modules_.push_back(module);
  LoadedModule& ours = *LoadedModule::FindUnder(module).front();
  ours.LinkStaged();
  named_modules.push_back(&ours);
  options.modules.push_back({&ours.instance(), libraries.size()});
}

void Request::SetSymbols(AnyView symbols) {
  if (auto resolve = symbols.as<tvm::ffi::Function>()) {
    options.find_symbol = AskResolver(*std::move(resolve));
    options.dlsym_may_ask = false;
    return;
  }
  Addresses addresses;
  for (const auto& [name, given] : symbols.cast<Map<String, Any>>())
    addresses[name] = AddressIn(given, {name.data(), name.size()});
  options.find_symbol = SearchIn(std::move(addresses), symbols);
}

}  // namespace orclink::tvmffi
