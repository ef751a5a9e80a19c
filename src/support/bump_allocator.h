#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "support/address_range.h"

namespace orclink {

// Memory for many small things that never move and are all freed together.
class BumpAllocator {
 public:
  // The caller constructs the items.
  template <typename T>
  T* Reserve(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    return reinterpret_cast<T*>(Allocate(count * sizeof(T)));
  }

  template <typename T>
  std::span<T> NewArray(size_t count) {
    T* items = Reserve<T>(count);
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  template <typename T>
  T& New() {
    return NewArray<T>(1).front();
  }

  std::string_view Copy(std::string_view text) {
    char* copy = Allocate(text.size());
    std::ranges::copy(text, copy);
    return {copy, text.size()};
  }

 private:
  char* Allocate(size_t size) {
    size = AlignUp(size, 8);
    if (size > unused_.size()) [[unlikely]]
      AddSlab(size);
    char* start = unused_.data();
    unused_ = unused_.subspan(size);
    return start;
  }

  [[gnu::noinline]] void AddSlab(size_t least) {
    const size_t capacity =
        std::max<size_t>(least, 16 * kKiB << std::min<size_t>(slabs_.size(), 6));
    slabs_.push_back(std::unique_ptr<char[]>(new char[capacity]));
    unused_ = {slabs_.back().get(), capacity};
  }

  std::vector<std::unique_ptr<char[]>> slabs_;
  std::span<char> unused_;
};

}  // namespace orclink
