// The part of Microsoft's C++ library that is in no DLL: its algorithms and small services.
#include <vector>

#include "os/runtime.h"
#include "os/windows/builtins.h"
#include "os/windows/stl_algorithms.h"
#include "os/windows/stl_services.h"

namespace orclink::os::windows {
namespace {

// std::_Facet_base, whose virtual functions are in this order.
class Facet {
 public:
  virtual ~Facet() = default;
  virtual void AddReference() noexcept = 0;
  virtual Facet* DropReference() noexcept = 0;  // Returns the facet if that was its last.
};

// For a facet that std::use_facet has made on demand. If memory runs out, the facet stays.
void KeepFacetUntilUnload(Facet* facet, ModuleServices* module) {
  module->AtExit([](void* kept) { delete static_cast<Facet*>(kept)->DropReference(); }, facet);
}

// Containers that were built to work with or without ASan fall back on these, which mean "without".
constexpr bool kHasAsan = false;
void SkipAnnotation() noexcept {}

}  // namespace

void AddStlHelpers(std::vector<Builtin>& builtins) {
  using namespace stl;
#define ORCLINK_AS_HELPER(name, function) Helper(#name, &function),  // NOLINT(*-parentheses)
  builtins.insert(builtins.end(), {ORCLINK_STL_ALGORITHMS(ORCLINK_AS_HELPER)});
  builtins.insert(builtins.end(), {ORCLINK_STL_SERVICES(ORCLINK_AS_HELPER)});
#undef ORCLINK_AS_HELPER
  builtins.push_back(
      {"?_Facet_Register@std@@YAXPEAV_Facet_base@1@@Z", AsAddress(KeepFacetUntilUnload), 1});
  builtins.insert(builtins.end(),
                  {
                      Constant("_Asan_optional_should_annotate_default", kHasAsan),
                      Constant("_Asan_string_should_annotate_default", kHasAsan),
                      Constant("_Asan_vector_should_annotate_default", kHasAsan),
                      Helper("__asan_poison_memory_region_default", SkipAnnotation),
                      Helper("__asan_unpoison_memory_region_default", SkipAnnotation),
                      Helper("__sanitizer_annotate_contiguous_container_default", SkipAnnotation),
                  });
}

}  // namespace orclink::os::windows
