#pragma once

#include <tvm/ffi/extra/module.h>

#include <string>

#include "compiler/options.h"
#include "ffi/loader.h"

namespace orclink_llvm {

// Returns a module of kind "llvm" for `ir`, text or bitcode. Errors call it `source`, unless
// `inputs` has a name.
tvm::ffi::Module MakeLlvmModule(std::string ir, std::string source, Options options,
                                LinkInputs inputs);

// Compiles and loads `module`, and returns the loader's module; nothing if it is not one of ours.
tvm::ffi::Optional<tvm::ffi::Module> LoadedModule(const tvm::ffi::Module& module);

}  // namespace orclink_llvm
