// Optimises and compiles a function with LLVM, and so needs most of LLVM's static libraries.
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <tvm/ffi/function.h>

#include <string_view>

namespace {

// Returns the size of the object file.
int64_t CompileOneFunction() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  constexpr std::string_view kSource = "define i32 @answer() { ret i32 42 }";
  constexpr const char* kTriple = "x86_64-linux-gnu";
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(kSource.data(), kSource.size(), "source");
  LLVMModuleRef module = nullptr;
  LLVMTargetRef target = nullptr;
  char* error = nullptr;
  TVM_FFI_ICHECK(!LLVMParseIRInContext(LLVMContextCreate(), buffer, &module, &error));
  TVM_FFI_ICHECK(!LLVMGetTargetFromTriple(kTriple, &target, &error));
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      target, kTriple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
  TVM_FFI_ICHECK(!LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions()));
  TVM_FFI_ICHECK(
      !LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &error, &buffer));
  return static_cast<int64_t>(LLVMGetBufferSize(buffer));
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, CompileOneFunction);
