// The package's whole interface, for Python and every other language.
#include <tvm/ffi/container/variant.h>
#include <tvm/ffi/reflection/registry.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "ffi/errors.h"
#include "ffi/llvm_module.h"
#include "ffi/loader.h"

namespace orclink_llvm {
namespace {

namespace ffi = tvm::ffi;

// Bitcode, and some paths, are not valid strings.
using StringOrBytes = ffi::Variant<ffi::String, ffi::Bytes>;

std::string Contents(const StringOrBytes& value) {
  if (const auto text = value.as<ffi::String>()) return *text;
  return value.get<ffi::Bytes>();
}

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::error_code error;
  if (const auto size = std::filesystem::file_size(path, error); !error) content.reserve(size);
  for (std::array<char, 16384> block; file;) {
    content.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (!file.eof()) RaiseFileError("read", path);
  return content;
}

// Argument `index`, where None or its absence gives nothing.
template <typename T>
std::optional<T> Argument(ffi::PackedArgs arguments, int index, const char* name) {
  if (index >= arguments.size() || arguments[index] == nullptr) return std::nullopt;
  if (auto value = arguments[index].try_cast<T>()) return value;
  Raise("TypeError", std::string(name) + " must be " + ffi::TypeTraits<T>::TypeStr() + ", not " +
                         arguments[index].GetTypeKey());
}

// (ir or path, opt_level, cpu, cache_dir[, threads[, objects[, libraries[, symbols[, name]]]]])
ffi::Module Load(ffi::PackedArgs arguments, bool from_file) {
  const auto input = Argument<StringOrBytes>(arguments, 0, from_file ? "path" : "ir");
  const auto opt_level = Argument<int64_t>(arguments, 1, "opt_level");
  if (!input || !opt_level || arguments.size() < 4 || arguments.size() > 9) {
    Raise("TypeError",
          "expected the arguments (ir or path, opt_level, cpu, cache_dir), and then any of "
          "(threads, objects, libraries, symbols, name); the first two cannot be None");
  }
  Options options;
  options.opt_level = *opt_level;
  options.cpu = Argument<std::string>(arguments, 2, "cpu");
  if (const auto folder = Argument<StringOrBytes>(arguments, 3, "cache_dir")) {
    options.cache_dir = Contents(*folder);
  }
  options.threads = Argument<int64_t>(arguments, 4, "threads");

  using List = ffi::Array<ffi::Any>;
  using Table = ffi::Map<ffi::Any, ffi::Any>;
  LinkInputs inputs{.objects = Argument<List>(arguments, 5, "objects").value_or(List()),
                    .libraries = Argument<List>(arguments, 6, "libraries").value_or(List()),
                    .symbols = Argument<Table>(arguments, 7, "symbols").value_or(Table()),
                    .name = Argument<std::string>(arguments, 8, "name").value_or("")};
  const std::string source = from_file ? Contents(*input) : "<ir>";
  return MakeLlvmModule(from_file ? ReadFile(source) : Contents(*input), source, std::move(options),
                        std::move(inputs));
}

}  // namespace

// "ffi.Module.load_from_file.ll" is left alone: TVM and TIRx abort on import if it is taken.
TVM_FFI_STATIC_INIT_BLOCK() {
  tvm::ffi::reflection::GlobalDef()
      .def_packed("orclink_llvm.Load",
                  [](ffi::PackedArgs arguments, ffi::Any* result) {
                    *result = Load(arguments, /*from_file=*/false);
                  })
      .def_packed("orclink_llvm.LoadFile",
                  [](ffi::PackedArgs arguments, ffi::Any* result) {
                    *result = Load(arguments, /*from_file=*/true);
                  })
      .def("orclink_llvm.LoadedModule", LoadedModule)
      .def("orclink_llvm.HasLoader", Loader::IsRegistered);
}

}  // namespace orclink_llvm
