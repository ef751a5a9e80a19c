// Reading and writing bytes that may be at any alignment. Every supported CPU is little-endian.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace orclink {

template <typename T>
T ReadAs(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
void WriteAs(char* bytes, T value) {
  std::memcpy(bytes, &value, sizeof(T));
}

inline uint64_t ReadBigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return value;
}

// The part of that range which lies within `bytes`. Unlike substr, it does not throw.
inline std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset < bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

template <typename Table>
std::string_view BytesOf(const Table& table) {
  return {reinterpret_cast<const char*>(table.data()), table.size() * sizeof(table[0])};
}

// The content of one input.
struct Buffer {
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // Null if someone else keeps the bytes alive.
  bool is_mapped = false;             // The bytes are the pages of a whole file.
};

}  // namespace orclink
