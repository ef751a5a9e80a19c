// A model's weights as constants, and a function that reads them all.
#include <tvm/ffi/function.h>

#include <cstdint>
#include <numeric>

asm(R"(.section .rodata.weights, "a"
.balign 64
weights_begin: .incbin "weights.bin"
weights_end:
.previous)");
extern "C" [[gnu::visibility("hidden")]] const uint32_t weights_begin[], weights_end[];

namespace {

int64_t SumWeights() { return std::accumulate(weights_begin, weights_end, int64_t{0}); }

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, SumWeights);
