#include "format/archive.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "support/error.h"

namespace orclink::format {
namespace {

constexpr size_t kMagicSize = 8;
constexpr size_t kMemberHeaderSize = 60;
constexpr size_t kLongestMemberName = 4096;

template <typename... Parts>
[[noreturn]] void DamagedArchive(const Parts&... what) {
  Fail("it is a truncated or damaged archive: ", what...);
}

std::string_view WithoutPadding(std::string_view field) {
  return field.substr(0, field.find_last_not_of(' ') + 1);
}

uint64_t DecimalField(std::string_view field) {
  field = WithoutPadding(field);
  uint64_t number = 0;
  const char* end = field.data() + field.size();
  const auto parsed = std::from_chars(field.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    DamagedArchive("a member's header is misshapen");
  return number;
}

// A member, or one of the archive's own tables.
struct ArchiveEntry {
  bool IsIndex() const { return name == "/" || name == "/SYM64/"; }
  bool IsBsdIndex() const { return name.starts_with("__.SYMDEF"); }

  std::string_view name;
  bool is_table = false;
  uint64_t offset = 0;
  uint64_t content_offset = 0;
  uint64_t content_size = 0;
};

bool IsThin(const Buffer& archive) { return archive.bytes.starts_with("!<thin>"); }

// Stops when `visit` returns false. An entry's name lasts only for that call.
void ForEachEntry(const Buffer& archive, FunctionRef<bool(const ArchiveEntry&)> visit) {
  Buffer long_names;
  for (uint64_t offset = kMagicSize; offset < archive.size();) {
    std::array<char, kMemberHeaderSize> room;
    const std::string_view header = archive.Peek(offset, room);
    if (header.size() < kMemberHeaderSize || !header.ends_with("`\n")) {
      if (archive.file) archive.file->RequireUnchanged();
      DamagedArchive("a member's header is cut short or misshapen");
    }
    std::string_view name = WithoutPadding(header.substr(0, 16));
    ArchiveEntry entry{.offset = offset, .content_offset = offset + kMemberHeaderSize};
    entry.is_table = name.starts_with('/') && (name.size() == 1 || name[1] < '0' || name[1] > '9');
    if (entry.is_table || !IsThin(archive))
      entry.content_size = DecimalField(header.substr(48, 10));
    const uint64_t end = entry.content_offset + entry.content_size;

    // A name that does not fit its field is "/OFFSET" into the table "//", or in BSD's flavour
    // "#1/SIZE", with the name at the start of the content.
    Buffer bsd_name;
    if (ConsumePrefix(name, "#1/")) {
      const uint64_t size = std::min(DecimalField(name), entry.content_size);
      bsd_name = archive.Part(entry.content_offset, std::min<uint64_t>(size, kLongestMemberName));
      name = Split(bsd_name.bytes, '\0').first;
      entry.content_offset += size;
      entry.content_size -= size;
    } else if (!entry.is_table && ConsumePrefix(name, "/")) {
      name = Slice(long_names.bytes, DecimalField(name), kLongestMemberName);
      name = name.substr(0, name.find_first_of(std::string_view("\n\0", 2)));
      if (name.empty()) DamagedArchive("a member has no valid name");
    }
    entry.name = name.substr(0, name.size() - (!entry.is_table && name.ends_with('/')));
    entry.is_table |= entry.IsBsdIndex();
    if (end > archive.size()) DamagedArchive(Printable(entry.name), " is cut short");
    if (entry.name == "//") long_names = archive.Part(entry.content_offset, entry.content_size);
    if (!visit(entry)) return;
    offset = AlignUp(end, 2);
  }
}

}  // namespace

std::string Archive::StartOfFirstMember(const Buffer& archive, MemberReader read_member) {
  constexpr uint64_t kSize = 64;
  std::string start;
  ForEachEntry(archive, [&](const ArchiveEntry& entry) {
    if (entry.is_table) return true;
    start = IsThin(archive)
                ? read_member(entry.name).bytes.substr(0, kSize)
                : archive.Part(entry.content_offset, std::min(entry.content_size, kSize)).bytes;
    return false;
  });
  return start;
}

Archive::Archive(const Format& format, std::string name, Buffer buffer, MemberReader read_member)
    : format_(format), name_(std::move(name)), buffer_(std::move(buffer)) {
  size_t index_word_size = 0;
  auto read_index = &Archive::ReadIndex;
  ForEachEntry(buffer_, [&](const ArchiveEntry& entry) {
    if (!entry.is_table) {
      if (IsThin(buffer_)) thin_members_.push_back(read_member(entry.name));
      members_.push_back(
          {this, names_.Copy(entry.name), entry.offset, entry.content_offset, entry.content_size});
    } else if (entry.IsBsdIndex() || (entry.IsIndex() && index_word_size == 0)) {
      index_table_ = buffer_.Part(entry.content_offset, entry.content_size);
      index_word_size = Contains(entry.name, "64") ? 8 : 4;
      if (entry.IsBsdIndex()) read_index = &Archive::ReadBsdIndex;
    }
    return true;
  });
  if (buffer_.file) buffer_.file->RequireUnchanged();
  index_word_size != 0 ? (this->*read_index)(index_table_.bytes, index_word_size) : BuildIndex();
}

// A count, that many offsets of members, then that many names. The numbers are big-endian.
void Archive::ReadIndex(std::string_view table, size_t word_size) {
  const auto word = [&](uint64_t at) {
    return ReadBigEndian(table.substr(at * word_size, word_size));
  };
  const uint64_t count = word(0);
  if (count >= table.size() / word_size) DamagedArchive("its symbol index is cut short");
  std::string_view names = table.substr((count + 1) * word_size);
  index_.Reserve(count);
  for (uint64_t entry = 1; entry <= count; ++entry) {
    names.remove_prefix(AddIndexEntry(names, word(entry)) + 1);
  }
}

// The index holds the size of a list, the list itself of (name offset, member offset) pairs, the
// size of the string table, and the string table.
void Archive::ReadBsdIndex(std::string_view table, size_t word_size) {
  const auto word = [&](uint64_t at) -> uint64_t {
    if (at >= table.size() / word_size) DamagedArchive("its symbol index is cut short");
    const char* bytes = &table[at * word_size];
    return word_size == 8 ? ReadAs<uint64_t>(bytes) : ReadAs<uint32_t>(bytes);
  };
  const uint64_t end = 1 + word(0) / word_size;
  const std::string_view names = Slice(table, (end + 1) * word_size, word(end));
  for (uint64_t at = 1; at < end; at += 2) AddIndexEntry(Slice(names, word(at)), word(at + 1));
}

// Indexes the first string in `names`, and returns its length.
size_t Archive::AddIndexEntry(std::string_view names, uint64_t member_offset) {
  const auto member = std::ranges::lower_bound(members_, member_offset, {}, &Member::offset);
  const size_t length = names.find('\0');
  if (member == members_.end() || member->offset != member_offset || length == names.npos) {
    DamagedArchive("its symbol index names a member that is not there");
  }
  format_.ForEachName(names.substr(0, length),
                      [&](std::string_view symbol) { AddToIndex(symbol, *member); });
  return length;
}

void Archive::BuildIndex() {
  for (const Member& member : members_) {
    const std::unique_ptr<Object> object = member.Parse();
    for (const Symbol& symbol : object->symbols) {
      if (symbol.binding == Symbol::Binding::kLocal || symbol.kind == Symbol::Kind::kUndefined)
        continue;
      AddToIndex(symbol.name, member);
    }
  }
}

void Archive::AddToIndex(std::string_view symbol, const Member& member) {
  const std::string_view table = index_table_.bytes;
  const bool is_in_table = AsAddress(symbol.data()) - AsAddress(table.data()) < table.size();
  index_.Insert(is_in_table ? symbol : names_.Copy(symbol), &member);
}

bool Archive::HasSameContent(const Archive& other) const {
  return bytes() == other.bytes() &&
         std::ranges::equal(thin_members_, other.thin_members_, {}, &Buffer::bytes, &Buffer::bytes);
}

std::string Archive::Member::FullName() const {
  return Concat(archive->name_, "(", Printable(name), ")");
}

Buffer Archive::Member::Read() const {
  const Buffer& whole = archive->buffer_;
  if (IsThin(whole))
    return {archive->thin_members_[this - archive->members_.data()].bytes, nullptr};
  return whole.file && archive->format_.ParsesSparseBuffers()
             ? whole.file->ReadSparsely(content_offset, content_size)
             : whole.Part(content_offset, content_size);
}

std::unique_ptr<Object> Archive::Member::Parse() const {
  try {
    Buffer content = Read();
    if (HasMagic(content.bytes)) Fail("it is an archive inside an archive");
    return archive->format_.Parse(FullName(), std::move(content));
  } catch (const Error& error) {
    throw error.After(FullName(), ": ");
  }
}

}  // namespace orclink::format
