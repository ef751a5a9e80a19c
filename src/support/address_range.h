// Addresses and sizes, which are plain integers everywhere but at the moment of use.
#pragma once

#include <algorithm>
#include <cstdint>

namespace orclink {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  static constexpr AddressRange Everything() { return {0, UINT64_MAX}; }

  uint64_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }
  bool Contains(uint64_t address) const { return begin <= address && address < end; }
  bool Contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }
  AddressRange Intersect(AddressRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const AddressRange&) const = default;
};

// Where code may lie and still refer to `address`, give or take an addend, with 32 bits.
inline AddressRange WithinReachOf(uint64_t address) {
  constexpr uint64_t kReach = 2 * kGiB - kMiB;
  return {address - std::min(address, kReach), address + kReach};
}

// `alignment` is a power of two.
constexpr uint64_t AlignDown(uint64_t value, uint64_t alignment) {
  return value & ~(alignment - 1);
}
constexpr uint64_t AlignUp(uint64_t value, uint64_t alignment) {
  return AlignDown(value + alignment - 1, alignment);
}

template <typename Pointer = char*>
Pointer AsPointer(uint64_t address) {
  return reinterpret_cast<Pointer>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <typename T>
uint64_t AsAddress(T* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

}  // namespace orclink
