// What a caller asks for, whether through the C++ API or through the global functions.
#pragma once

#include <tvm/ffi/any.h>
#include <tvm/ffi/extra/module.h>

#include <list>
#include <optional>
#include <string_view>
#include <vector>

#include "load/instance.h"
#include "load/read_inputs.h"
#include "orclink/orclink.h"

namespace orclink::tvmffi {

class LoadedModule;

class Request : NoCopy {
 public:
  Request(const std::vector<Input>& objects, const Options& given);
  // docs/api.md gives the forms of the global functions' arguments. All but the first may be None.
  // `named` is the argument `libraries`, which lists both libraries and modules.
  explicit Request(tvm::ffi::AnyView objects, tvm::ffi::AnyView named = nullptr,
                   tvm::ffi::AnyView name = nullptr, tvm::ffi::AnyView keep_module_alive = nullptr,
                   tvm::ffi::AnyView symbols = nullptr, tvm::ffi::AnyView mmap = nullptr);

  // Reads and checks the sources.
  format::Inputs Read(bool outlives_call);

  // What errors call the module before its files are read.
  std::string_view subject() const {
    return options.name.empty() && !sources.empty() ? sources.front().name : options.name;
  }

  std::vector<load::Source> sources;
  load::Options options;
  std::vector<std::string> libraries;
  std::optional<bool> keep_module_alive;
  bool mmap = false;
  std::vector<LoadedModule*> named_modules;  // The owners of `options.modules`.

 private:
  void AddSource(tvm::ffi::AnyView item, bool is_whole_archive);
  // The module's place in the search is after the entries of `libraries` added so far.
  void AddModule(const tvm::ffi::Module& module);
  void SetSymbols(tvm::ffi::AnyView symbols);

  // Short values are stored inside the Bytes itself, which therefore must not move.
  std::list<tvm::ffi::Bytes> held_bytes_;
  std::vector<tvm::ffi::Module> held_modules_;
};

}  // namespace orclink::tvmffi
