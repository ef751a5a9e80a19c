#include "tvmffi/retention.h"

#include "tvmffi/process.h"

namespace orclink::tvmffi {
namespace {

// Each also comes with the suffixes f and l.
constexpr std::string_view kMathFunctions =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb j0 j1 jn ldexp lgamma llrint "
    "llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder "
    "remquo rint round roundeven scalbln scalbn sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 "
    "yn "
    "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow cproj csin csinh "
    "csqrt ctan ctanh";

// None of these keeps a pointer into its caller. docs/lifetime.md states what that cannot see.
constexpr std::string_view kHarmlessNames =
    // memcpy and its kin
    "bcmp bzero memchr memcmp memcpy memmove memset strchr strcmp strcpy strlen strncmp strncpy "
    "__memcpy_chk __memmove_chk __memset_chk "
    // What compilers call on their own
    "__stack_chk_fail __stack_chk_guard __tls_get_addr __getauxval "
    // The FFI's raise-from-string and call functions
    "TVMFFIErrorSetRaisedFromCStr TVMFFIErrorSetRaisedFromCStrParts TVMFFIFunctionCall "
    "TVMFFIEnvModLookupFromImports TVMFFIHandleInitOnce TVMFFIEnvGetStream "
    // TVM's slots
    "__tvm_ffi__library_ctx __TVMFFIFunctionCall __TVMFFIErrorSetRaisedFromCStr "
    "__TVMFFIErrorSetRaisedFromCStrParts __TVMFFIEnvModLookupFromImports __TVMFFIHandleInitOnce "
    "__TVMBackendAllocWorkspace __TVMBackendFreeWorkspace __TVMBackendParallelLaunch "
    "__TVMBackendParallelBarrier __TVMBackendSetDevice __TVMBackendGetDeviceIndex "
    // CuTe's runtime. A kernel's destructor unloads what it gave to the driver.
    "cuda_dialect_init_library_once cuda_dialect_unload_library_once cuda_dialect_get_error_name "
    "cuda_dialect_assert_success cuda_dialect_assert_success_on_teardown "
    "cuda_dialect_print_on_error CuteDSLRT_TVMFFISetRaisedCudaError "
    "CuteDSLRT_TVMFFISetRaisedCudaLaunchError _cuDeviceGet _cuKernelGetAttribute "
    "_cuTensorMapEncodeIm2col _cuTensorMapEncodeIm2colWide _cuTensorMapEncodeTiled "
    "_cuTensorMapReplaceAddress _cudaDeviceGetAttribute _cudaFuncSetAttribute _cudaGetDevice "
    "_cudaGetDeviceCount _cudaKernelSetAttributeForDevice _cudaLaunchKernel _cudaLaunchKernelEx "
    "_cudaLibraryGetGlobal _cudaLibraryGetKernel _cudaLibraryLoadData _cudaLibraryUnload "
    "_cudaOccupancyMaxActiveBlocksPerMultiprocessor _cudaSetDevice";

bool IsHarmless(Name symbol, const link::Import& import) {
  Process& process = Process::Get();
  if (import.source == link::Import::Source::kCaller ||
      import.source == link::Import::Source::kModule)
    return false;
  if (import.is_compiler_helper || process.harmless_names.Find(symbol)) return true;
  const std::string_view name = process.system.format().WithoutVersion(symbol.text());
  if (name.size() < symbol.text().size() && process.harmless_names.Find(name)) return true;
  if (import.source == link::Import::Source::kBuiltin) return false;
  std::string_view scalar =
      name.starts_with("_ZGV") ? name.substr(name.rfind('_') + 1) : name;  // libmvec's
  for (int attempt = 0; attempt < 2;
       ++attempt, scalar.remove_suffix(scalar.ends_with('f') || scalar.ends_with('l'))) {
    if (const bool* is_math = process.harmless_names.Find(scalar); is_math && *is_math) return true;
  }
  return process.system.IsArithmeticHelper(name);
}

}  // namespace

NameTable<bool> ListHarmlessNames() {
  NameTable<bool> names;
  for (const bool is_math : {true, false}) {
    for (std::string_view rest = is_math ? kMathFunctions : kHarmlessNames, name; !rest.empty();) {
      std::tie(name, rest) = Split(rest, ' ');
      names.Insert(name, is_math);
    }
  }
  return names;
}

std::vector<std::string_view> ListUnsafeNames(const link::Link& link, const ContextSlots& slots,
                                              size_t most) {
  std::vector<std::string_view> names;
  link.ForEachImport([&](Name name, const link::Import& import, bool /*is_weak*/) {
    if (names.size() < most && !IsHarmless(name, import)) names.push_back(name.text());
  });
  for (const ContextSlot& slot : slots) {
    if (names.size() < most && !Process::Get().harmless_names.Find(slot.name))
      names.push_back(slot.name.text());
  }
  return names;
}

}  // namespace orclink::tvmffi
