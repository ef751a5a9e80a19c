// Uses all of the header beside it, which is version 0.1.0's and must never change.
#include <orclink/orclink.h>
#include <tvm/ffi/function.h>

#include <fstream>
#include <iostream>
#include <sstream>

namespace {

int64_t Call(const tvm::ffi::Module& module, const char* name) {
  return module->GetFunction(name).value()().cast<int64_t>();
}

}  // namespace

// The arguments: an object that needs a shared library, that library, and an object that needs the
// first.
int main(int /*argc*/, char** argv) try {
  const orclink::Options options{{argv[2]}, "named", false};
  std::ostringstream bytes;
  bytes << std::ifstream(argv[1]).rdbuf();
  {
    const tvm::ffi::Module module = orclink::Load(orclink::Input::FromBytes(bytes.view()), options);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* address = reinterpret_cast<const char*>(Call(module, "where"));
    const orclink::Location place = orclink::Symbolize(address + 1).value();
    std::cout << place.module << ' ' << place.function << ' ' << place.offset << '\n';

    const orclink::Library library(options);
    library.Add(argv[1]);
    library.Link();
    library.Add(std::vector<orclink::Input>{argv[3]});
    std::cout << Call(library.module(), "later") << '\n';
    std::cout << orclink::GetStats().live_modules << " live\n";
  }
  const orclink::Stats stats = orclink::GetStats();
  std::cout << stats.live_modules << " live after " << stats.total_loads << " loads\n";

  orclink::Install();
  tvm::ffi::Function::GetGlobalRequired("tvm_ffi_orcjit.GlobalDefaultSession")();
  orclink::Load(argv[1], {});
  return 1;
} catch (const tvm::ffi::Error& error) {
  std::cout << error.kind() << '\n';
  return 0;
}
