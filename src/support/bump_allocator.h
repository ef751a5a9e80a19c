#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/address_range.h"

namespace orclink {

// Memory for many small things that never move and are all freed together.
class BumpAllocator {
 public:
  using Slab = std::shared_ptr<char[]>;
  // Gives at least that many bytes straight from the system, or null.
  using SlabMapper = Slab (*)(size_t);

  BumpAllocator() = default;
  explicit BumpAllocator(SlabMapper map_slab) : map_slab_(map_slab) {}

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

  void ListMappedSlabs(std::vector<std::string_view>& slabs) const {
    for (const auto& [slab, size] : mapped_slabs_) slabs.emplace_back(slab.get(), size);
  }

 private:
  char* Allocate(size_t size) {
    size = AlignUp(size, 8);
    if (size > unused_.size()) [[unlikely]]
      return AllocateInNewSlab(size);
    char* start = unused_.data();
    unused_ = unused_.subspan(size);
    return start;
  }

  // Slabs double in size. The largest are mapped, so that they go back to the system.
  [[gnu::noinline]] char* AllocateInNewSlab(size_t size) {
    constexpr size_t kDoublings = 6;
    const size_t usual = 16 * kKiB << std::min(slabs_.size(), kDoublings);
    // A large item gets a slab of its own, so that the rest of the current slab is not wasted.
    const size_t capacity = size > usual / 4 && !unused_.empty() ? size : std::max(size, usual);
    char* start = nullptr;
    if (Slab slab = map_slab_ && slabs_.size() >= kDoublings ? map_slab_(capacity) : nullptr) {
      start = mapped_slabs_.emplace_back(std::move(slab), capacity).first.get();
    } else {
      start = slabs_.emplace_back(std::unique_ptr<char[]>(new char[capacity])).get();
    }
    if (capacity > size) unused_ = {start + size, capacity - size};
    return start;
  }

  SlabMapper map_slab_ = nullptr;
  std::vector<std::unique_ptr<char[]>> slabs_;
  std::vector<std::pair<Slab, size_t>> mapped_slabs_;  // With their sizes.
  std::span<char> unused_;
};

}  // namespace orclink
