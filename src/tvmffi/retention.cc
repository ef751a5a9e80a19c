#include "tvmffi/retention.h"

#include <algorithm>
#include <array>

#include "os/runtime.h"
#include "os/system.h"
#include "tvmffi/state.h"

namespace orclink::tvmffi {
namespace {

// Each function also comes with the suffixes f and l.
constexpr std::string_view kMathFunctions =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb j0 j1 jn ldexp lgamma llrint "
    "llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder "
    "remquo rint round roundeven scalbln scalbn sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 "
    "yn "
    "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow cproj csin csinh "
    "csqrt ctan ctanh";

// None of these functions and slots keeps a pointer into a generated kernel that uses it.
constexpr std::string_view kHarmlessNames =
    // memcpy and the other string functions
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
    "__TVMBackendParallelBarrier __TVMBackendSetDevice __TVMBackendGetDeviceIndex";

bool IsHarmless(Name symbol, const link::Import& import) {
  State& state = State::Get();
  if (import.source == link::Import::Source::kCaller ||
      import.source == link::Import::Source::kModule)
    return false;
  if (import.is_compiler_helper || state.harmless_names.Find(symbol)) return true;
  const std::string_view name = os::ObjectFormat().WithoutVersion(symbol.text());
  if (name.size() < symbol.text().size() && state.harmless_names.Find(name)) return true;
  if (import.source == link::Import::Source::kBuiltin) return false;
  std::string_view scalar =
      name.starts_with("_ZGV") ? name.substr(name.rfind('_') + 1) : name;  // libmvec's
  for (int attempt = 0; attempt < 2;
       ++attempt, scalar.remove_suffix(scalar.ends_with('f') || scalar.ends_with('l'))) {
    if (const bool* is_math = state.harmless_names.Find(scalar); is_math && *is_math) return true;
  }
  return os::IsArithmeticHelper(name);
}

// Only ELF records a source file's name, so the compilers' own helpers count as marks too. An
// object that `ld -r` made has a name for each of its sources.
bool IsGenerated(const format::Object& object) {
  bool has_mark = false;
  for (const format::Symbol& symbol : object.symbols) {
    if (symbol.type != format::Symbol::Type::kFile) {
      has_mark = has_mark || symbol.name.starts_with("__tvm_set_raised_") ||
                 Contains(symbol.name, "mlir_ciface_cutlass_");
    } else if (symbol.name == "TVMMod") {
      has_mark = true;
    } else if (symbol.name != "devc" && symbol.name != "LLVMDialectModule") {
      return false;
    }
  }
  return has_mark;
}

bool HasCode(const format::Object& object) {
  return std::ranges::any_of(object.sections, [](const format::Section& section) {
    return section.role == format::Section::Role::kCode && section.size > 0;
  });
}

bool IsCompilerHelper(const format::Object& object) {
  const std::string archive = os::HelperArchivePath();
  return !archive.empty() && object.name.starts_with(archive);
}

// cudaLaunchKernel, cuLaunchKernel, hipLaunchKernel, and the wrappers of CuTe DSL's runtime.
bool IsGpuFunction(std::string_view name) {
  name = Slice(name, name.find_first_not_of('_'));
  if (name.starts_with("cuda_dialect_") || name.starts_with("CuteDSLRT_")) return true;
  return (ConsumePrefix(name, "cuda") || ConsumePrefix(name, "cu") || ConsumePrefix(name, "hip")) &&
         !name.empty() && name[0] >= 'A' && name[0] <= 'Z';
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

std::vector<std::string_view> ListKeepers(const link::Link& link, const ContextSlots& slots,
                                          size_t most) {
  std::vector<std::string_view> names;
  for (const format::Object* object : link.ListObjects()) {
    if (names.size() < most && !IsGenerated(*object) && HasCode(*object) &&
        !IsCompilerHelper(*object))
      names.push_back(object->name);
  }
  link.ForEachImport([&](Name name, const link::Import& import, bool /*is_weak*/) {
    if (names.size() < most && !IsHarmless(name, import)) names.push_back(name.text());
  });
  for (const ContextSlot& slot : slots) {
    if (names.size() < most && !State::Get().harmless_names.Find(slot.name))
      names.push_back(slot.name.text());
  }
  return names;
}

std::optional<std::string_view> FindGpuImport(const link::Link& link) {
  std::optional<std::string_view> found;
  link.ForEachImport([&](Name name, const link::Import&, bool /*is_weak*/) {
    if (!found && IsGpuFunction(name.text())) found = name.text();
  });
  return found;
}

bool IsGpuModuleKind(std::string_view kind) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"cuda", "hip", "hsaco", "metal", "opencl", "rocm", "vulkan", "webgpu"});
  return std::ranges::count(kKinds, kind) > 0;
}

}  // namespace orclink::tvmffi
