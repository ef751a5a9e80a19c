#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace orclink {

// A name with its hash, which is worked out once and then serves every table.
class Name {
 public:
  Name() = default;
  Name(std::string_view text)  // NOLINT(google-explicit-constructor)
      : Name(text.data(), text.size(), std::hash<std::string_view>()(text)) {}
  // For a name that no table will hold.
  static Name WithoutHash(std::string_view text) { return {text.data(), text.size(), 0}; }

  std::string_view text() const { return {data_, size_}; }
  uint32_t hash() const { return hash_; }
  // The same name, whose text has been copied to `data`.
  Name MovedTo(const char* data) const { return {data, size_, hash_}; }
  bool operator==(const Name& other) const {
    return hash_ == other.hash_ && text() == other.text();
  }

 private:
  Name(const char* data, size_t size, size_t hash) : data_(data), size_(size), hash_(hash) {}

  const char* data_ = nullptr;
  uint32_t size_ = 0;
  uint32_t hash_ = 0;
};

// A hash map that only grows, in order of insertion. It does not own the names' text.
template <typename Value>
class NameTable {
 public:
  using Entry = std::pair<Name, Value>;

  const Value* Find(Name name) const {
    const uint32_t slot = slots_.empty() ? 0 : slots_[Probe(name)];
    return slot == 0 ? nullptr : &entries_[IndexIn(slot)].second;
  }

  // A name keeps its first value. Returns the stored value, and whether the name is new.
  std::pair<Value&, bool> Insert(Name name, Value value = {}) {
    // Finding a name must not move the entries, which a caller may be walking.
    if (2 * size() >= slots_.size() && !Find(name)) Reserve(size() + 1);
    uint32_t& slot = slots_[Probe(name)];
    if (slot != 0) return {entries_[IndexIn(slot)].second, false};
    entries_.emplace_back(name, std::move(value));
    slot = SlotFor(size() - 1);
    return {entries_.back().second, true};
  }

  // Insertions up to this size then cannot fail.
  void Reserve(size_t count) {
    if (2 * count <= slots_.size()) return;
    std::vector<uint32_t> slots(std::bit_ceil(std::max<size_t>(2 * count, 16)));
    entries_.reserve(slots.size() / 2);
    slots_.swap(slots);
    for (uint32_t index = 0; index < size(); ++index)
      slots_[Probe(entries_[index].first)] = SlotFor(index);
  }

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  uint32_t mask() const { return slots_.size() - 1; }
  uint32_t IndexIn(uint32_t slot) const { return (slot & mask()) - 1; }
  uint32_t SlotFor(uint32_t index) const {
    return (entries_[index].first.hash() & ~mask()) | (index + 1);
  }

  size_t Probe(Name name) const {
    for (uint32_t at = name.hash();; ++at) {
      at &= mask();
      const uint32_t slot = slots_[at];
      if (slot == 0 || ((slot ^ name.hash()) <= mask() && entries_[IndexIn(slot)].first == name))
        return at;
    }
  }

  std::vector<Entry> entries_;
  // 0 if the slot is free. Otherwise an entry's index plus one, below the high bits of its hash,
  // which spare a search the reading of most other entries.
  std::vector<uint32_t> slots_;
};

}  // namespace orclink
