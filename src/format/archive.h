// A static library, in the `ar` container that all three systems use: a list of members, each led
// by a text header, and an index from symbols to members. A member is parsed only when a link needs
// it. A thin archive holds only the headers, and its members are files beside it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/object.h"
#include "support/bump_allocator.h"
#include "support/name_table.h"

namespace orclink::format {

class Archive : NoCopy {
 public:
  struct Member {
    const Archive* archive = nullptr;
    std::string_view name;
    uint64_t offset = 0;  // The offset of the member's header.
    uint64_t content_offset = 0;
    uint64_t content_size = 0;

    std::string FullName() const;  // "library.a(member.o)"
    Buffer Read() const;           // It may be sparse.
    std::unique_ptr<Object> Parse() const;
  };
  // Reads a thin archive's member, whose name is a path from the archive's folder.
  using MemberReader = FunctionRef<Buffer(std::string_view)>;

  static bool HasMagic(std::string_view start) {
    return start.starts_with("!<arch>\n") || start.starts_with("!<thin>\n");
  }

  // Enough of the first member to tell which CPU the archive is for. Empty if there is none.
  static std::string StartOfFirstMember(const Buffer& archive, MemberReader read_member);

  Archive(const Format& format, std::string name, Buffer buffer, MemberReader read_member);

  const std::string& name() const { return name_; }
  // The whole archive, or only its start if it is read in parts.
  std::string_view bytes() const { return buffer_.bytes; }
  // If so, a member that has been read does not point into the archive.
  bool is_read_in_parts() const { return buffer_.file && thin_members_.empty(); }
  // Keeps the file open, for the members that are sparse.
  std::shared_ptr<const void> file() const { return buffer_.owner; }
  uint64_t size() const { return buffer_.size(); }
  const std::vector<Member>& members() const { return members_; }
  // Each symbol that a member defines, and the first such member.
  const NameTable<const Member*>& index() const { return index_; }

  bool HasSameContent(const Archive& other) const;

 private:
  void ReadIndex(std::string_view table, size_t word_size);
  void ReadBsdIndex(std::string_view table, size_t word_size);
  size_t AddIndexEntry(std::string_view names, uint64_t member_offset);
  void BuildIndex();
  void AddToIndex(std::string_view symbol, const Member& member);

  const Format& format_;
  std::string name_;
  Buffer buffer_;
  Buffer index_table_;
  std::vector<Buffer> thin_members_;
  std::vector<Member> members_;
  NameTable<const Member*> index_;
  // The members' names, and the indexed names that are not in `index_table_`.
  BumpAllocator names_;
};

}  // namespace orclink::format
