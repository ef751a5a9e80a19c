// Reading and writing bytes that may be at any alignment. Every supported CPU is little-endian.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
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

class OpenFile;

// Some bytes of a buffer, and where they are to go.
struct BufferPiece {
  std::string_view content;
  char* output;
};

inline BufferPiece InPlace(std::string_view part) { return {part, const_cast<char*>(part.data())}; }

// The file behind a sparse buffer. Such a buffer has room for all its bytes, but holds only its
// start and the pieces that have been asked for, since each page that is touched costs a fault.
class SparseSource {
 public:
  // Throws if the file has changed since it was opened, or has been closed.
  virtual void Read(std::span<const BufferPiece> pieces) const = 0;

 protected:
  ~SparseSource() = default;
};

// The content of one input.
struct Buffer {
  // This much of a file is always read, which is enough to tell its format.
  static constexpr uint64_t kStartSize = 512;

  uint64_t size() const;
  // As Slice, whether or not all of the content has been read.
  Buffer Part(uint64_t offset, uint64_t size) const;
  // As OpenFile::Peek. The result is in `room` or in `bytes`.
  std::string_view Peek(uint64_t offset, std::span<char> room) const;
  // A parser calls this before it reads a part of `bytes`, if the buffer may be sparse. Later reads
  // go through Object::ReadPieces.
  void Fill(std::string_view part) const {
    const BufferPiece piece = InPlace(part);
    if (sparse) sparse->Read({&piece, 1});
  }

  std::string_view bytes;
  std::shared_ptr<const void> owner;  // Null if someone else keeps the bytes alive.
  const char* mapping = nullptr;      // If the bytes lie in a mapped file, where that starts.
  const OpenFile* file = nullptr;     // If set, the bytes are only the start of this file.
  const SparseSource* sparse = nullptr;
};

// A file of which only the parts that are needed get read.
class OpenFile {
 public:
  virtual uint64_t size() const = 0;
  // Throws if the file has changed since it was opened. Read and ReadSparsely end with this.
  virtual void RequireUnchanged() const = 0;
  virtual Buffer Read(uint64_t offset, uint64_t size) const = 0;
  // The buffer may be sparse. It does not keep the file open.
  virtual Buffer ReadSparsely(uint64_t offset, uint64_t size) const = 0;
  // For many small reads, which share one RequireUnchanged. Returns the part of `room` that it
  // filled.
  virtual std::string_view Peek(uint64_t offset, std::span<char> room) const = 0;

 protected:
  ~OpenFile() = default;
};

inline uint64_t Buffer::size() const { return file ? file->size() : bytes.size(); }

inline std::string_view Buffer::Peek(uint64_t offset, std::span<char> room) const {
  return file ? file->Peek(offset, room) : Slice(bytes, offset, room.size());
}

inline Buffer Buffer::Part(uint64_t offset, uint64_t size) const {
  if (!file || offset >= file->size()) return {Slice(bytes, offset, size), nullptr};
  return file->Read(offset, std::min(size, file->size() - offset));
}

}  // namespace orclink
