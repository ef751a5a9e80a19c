// What the standard library lacks, or has only in later versions.
#pragma once

#include <type_traits>
#include <utility>

namespace orclink {

class NoCopy {
 protected:
  NoCopy() = default;
  ~NoCopy() = default;

 public:
  NoCopy(const NoCopy&) = delete;
  NoCopy& operator=(const NoCopy&) = delete;
};

// Runs an action when the scope ends, unless it was cancelled.
template <typename Action>
class ScopeExit : NoCopy {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ~ScopeExit() {
    if (is_armed_) action_();
  }
  void Cancel() { is_armed_ = false; }

 private:
  Action action_;
  bool is_armed_ = true;
};

// A callback parameter. It neither owns the callable nor allocates.
template <typename Signature>
class FunctionRef;

template <typename Result, typename... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <typename Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Arguments...>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* self, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(self))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

// Starts to bring these bytes into the cache.
template <typename T>
void Prefetch([[maybe_unused]] const T* address) {
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch(static_cast<const void*>(address));
#endif
}

}  // namespace orclink
