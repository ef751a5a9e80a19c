"""TVM's kernels for arm64-apple-macos, with their context slots filled."""

from kit import SAMPLES
from kit.macho import c, run

CALLER = """
    #include <tvm/ffi/c_api.h>
    typedef int Kernel(void*, const TVMFFIAny*, int32_t, TVMFFIAny*);
    Kernel __tvm_ffi_matmul, __tvm_ffi_add, __tvm_ffi_notify;
    Kernel __tvm_ffi_f32_to_f16, __tvm_ffi_f16_to_f32, __tvm_ffi_f64_to_f16;
    #define ARRAY(type, name, size) static type name[size] __attribute__((aligned(64)))
    #define TENSOR(array, ...)                                                               \\
      {.type_index = kTVMFFIDLTensorPtr,                                                     \\
       .v_ptr = &(DLTensor){array, {kDLCPU}, sizeof((int64_t[]){__VA_ARGS__}) / 8,           \\
                            {kDLFloat, 8 * sizeof *array, 1}, (int64_t[]){__VA_ARGS__}}}
    #define CALL(name, ...)                                                                  \\
      __tvm_ffi_##name(0, (TVMFFIAny[]){__VA_ARGS__},                                        \\
                       sizeof((TVMFFIAny[]){__VA_ARGS__}) / sizeof(TVMFFIAny), &(TVMFFIAny){0})
    #line 1
"""


def run_with(kernel, source):
    return run(c(CALLER + source), SAMPLES / f"tvm_{kernel}.macho.o")


def test_matmul():
    source = """
        ARRAY(float, a, 128 * 128); ARRAY(float, b, 128 * 128); ARRAY(float, out, 128 * 128);
        int check(void) {
          for (int i = 0; i < 128 * 128; ++i) a[i] = i % 7 - 3, b[i] = i % 5 - 1, out[i] = 0.5;
          CHECK(!CALL(matmul, TENSOR(a, 128, 128), TENSOR(b, 128, 128), TENSOR(out, 128, 128)));
          for (int i = 0; i < 128 * 128; ++i) {
            int sum = 0;
            for (int k = 0; k < 128; ++k)
              sum += (int)a[i / 128 * 128 + k] * (int)b[k * 128 + i % 128];
            CHECK(out[i] == sum);
          }
          return 0;
        }
    """
    assert run_with("matmul", source) == 0


def test_parallel_add_and_its_error():
    source = """
        ARRAY(float, a, 4096); ARRAY(float, b, 4096); ARRAY(float, out, 4096);
        int memcmp(const void*, const void*, size_t);
        int check(void) {
          for (int i = 0; i < 4096; ++i) a[i] = i, b[i] = 2 * i + 1;
          CHECK(!CALL(add, TENSOR(a, 4096), TENSOR(b, 4096), TENSOR(out, 4096)));
          for (int i = 0; i < 4096; ++i) CHECK(out[i] == 3 * i + 1);

          CHECK(CALL(add, TENSOR(a, 8), TENSOR(b, 4096), TENSOR(out, 4096)));
          TVMFFIObjectHandle error;
          TVMFFIErrorMoveFromRaised(&error);
          const TVMFFIErrorCell* cell = (TVMFFIErrorCell*)((TVMFFIObject*)error + 1);
          CHECK(cell->kind.size == 10 && !memcmp(cell->kind.data, "ValueError", 10));
          return 0;
        }
    """
    assert run_with("parallel_add", source) == 0


def test_half_casts():
    source = """
        ARRAY(double, wide, 64); ARRAY(float, single, 64); ARRAY(_Float16, half, 64);
        int check(void) {
          for (int i = 0; i < 64; ++i) single[i] = (i - 20) / 3.0f, wide[i] = (i - 40) / 7.0;
          CHECK(!CALL(f32_to_f16, TENSOR(single, 64), TENSOR(half, 64)));
          for (int i = 0; i < 64; ++i) CHECK(half[i] == (_Float16)single[i]);
          CHECK(!CALL(f64_to_f16, TENSOR(wide, 64), TENSOR(half, 64)));
          CHECK(!CALL(f16_to_f32, TENSOR(half, 64), TENSOR(single, 64)));
          for (int i = 0; i < 64; ++i) CHECK(single[i] == (float)(_Float16)wide[i]);
          return 0;
        }
    """
    assert run_with("half_casts", source) == 0


def test_callback():
    source = """
        static int received;
        static int callback(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
          received = args[0].v_int64;
          return 0;
        }
        int check(void) {
          TVMFFIObjectHandle function;
          CHECK(!TVMFFIFunctionCreate(0, callback, 0, &function));
          CHECK(!TVMFFIFunctionSetGlobal(&(TVMFFIByteArray){"sample.callback", 15}, function, 0));
          CHECK(!CALL(notify, {.type_index = kTVMFFIInt, .v_int64 = 41}));
          return received;
        }
    """
    assert run_with("callback", source) == 42
