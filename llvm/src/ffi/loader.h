#pragma once

#include <tvm/ffi/container/map.h>
#include <tvm/ffi/extra/module.h>

#include <string>

namespace orclink_llvm {

// What to link beside the IR's own object. The lists hold what orclink.Load takes.
struct LinkInputs {
  tvm::ffi::Array<tvm::ffi::Any> objects;
  tvm::ffi::Array<tvm::ffi::Any> libraries;
  tvm::ffi::Map<tvm::ffi::Any, tvm::ffi::Any> symbols;
  std::string name;  // Empty unless the user chose one.

  [[nodiscard]] bool NeedOrclink() const {
    return !objects.empty() || !libraries.empty() || !symbols.empty() || !name.empty();
  }
};

// Whichever object loader is registered in this process. Only bytes cross to it.
class Loader {
 public:
  static bool IsRegistered();

  // Raises, with the way to get one, if there is none that can link `inputs`. Errors call the
  // module `name`.
  Loader(LinkInputs inputs, std::string name, bool prefer_orclink);

  // Returns `object` as a linked module that imports `imports`.
  [[nodiscard]] tvm::ffi::Module Load(const std::string& object,
                                      const tvm::ffi::Array<tvm::ffi::Any>& imports) const;

 private:
  [[nodiscard]] tvm::ffi::Module HandToOrclink(const std::string& object) const;
  [[nodiscard]] tvm::ffi::Module HandToSession(const std::string& object,
                                               const tvm::ffi::Array<tvm::ffi::Any>& imports) const;

  LinkInputs inputs_;
  std::string name_;
  bool uses_session_;
};

}  // namespace orclink_llvm
