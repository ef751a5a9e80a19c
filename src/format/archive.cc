#include "format/archive.h"

#include <algorithm>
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

// A name that does not fit its field is "/OFFSET" into the member "//", or in BSD's flavour
// "#1/SIZE", with the name at the start of the content.
std::string_view TakeMemberName(std::string_view field, std::string_view long_names,
                                std::string_view& content) {
  if (ConsumePrefix(field, "#1/")) {
    const uint64_t size = DecimalField(field);
    field = Split(content.substr(0, size), '\0').first;
    content = Slice(content, size);
  } else if (ConsumePrefix(field, "/")) {
    field = Slice(long_names, DecimalField(field), kLongestMemberName);
    field = field.substr(0, field.find_first_of(std::string_view("\n\0", 2)));
    if (field.empty()) DamagedArchive("a member has no valid name");
  }
  return field.substr(0, field.size() - field.ends_with('/'));
}

}  // namespace

Archive::Archive(const Format& format, std::string name, Buffer buffer, MemberReader read_member)
    : format_(format), name_(std::move(name)), buffer_(std::move(buffer)) {
  const bool is_thin = bytes().starts_with("!<thin>");
  std::string_view long_names;
  std::string_view index;
  size_t index_word_size = 0;
  auto read_index = &Archive::ReadIndex;
  for (uint64_t offset = kMagicSize; offset < bytes().size();) {
    const std::string_view header = Slice(bytes(), offset, kMemberHeaderSize);
    if (header.size() < kMemberHeaderSize || !header.ends_with("`\n")) {
      DamagedArchive("a member's header is cut short or misshapen");
    }
    const std::string_view field = WithoutPadding(header.substr(0, 16));
    const bool is_table =
        field.starts_with('/') && (field.size() == 1 || field[1] < '0' || field[1] > '9');
    const uint64_t size = is_thin && !is_table ? 0 : DecimalField(header.substr(48, 10));
    std::string_view content = Slice(bytes(), offset + kMemberHeaderSize, size);
    const std::string_view member_name =
        is_table ? field : TakeMemberName(field, long_names, content);
    if (offset + kMemberHeaderSize + size > bytes().size()) {
      DamagedArchive(Printable(member_name), " is cut short");
    }
    if (field == "//") {
      long_names = content;
    } else if ((field == "/" || field == "/SYM64/") && index_word_size == 0) {
      index = content;
      index_word_size = field == "/" ? 4 : 8;
    } else if (member_name.starts_with("__.SYMDEF")) {
      index = content;
      index_word_size = member_name.starts_with("__.SYMDEF_64") ? 8 : 4;
      read_index = &Archive::ReadBsdIndex;
    } else if (!is_table) {
      if (is_thin) content = thin_members_.emplace_back(read_member(member_name)).bytes;
      members_.push_back({this, member_name, offset, content});
    }
    offset = AlignUp(offset + kMemberHeaderSize + size, 2);
  }
  index_word_size != 0 ? (this->*read_index)(index, index_word_size) : BuildIndex();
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

// The size of a list, that list of a name's offset and a member's, the size of the names, and
// those.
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

// For the first of `names`, whose length it returns.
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
  const bool is_in_file = AsAddress(symbol.data()) - AsAddress(bytes().data()) < bytes().size();
  index_.Insert(is_in_file ? symbol : names_.Copy(symbol), &member);
}

bool Archive::HasSameContent(const Archive& other) const {
  return bytes() == other.bytes() &&
         std::ranges::equal(thin_members_, other.thin_members_, {}, &Buffer::bytes, &Buffer::bytes);
}

std::string Archive::Member::FullName() const {
  return Concat(archive->name_, "(", Printable(name), ")");
}

std::unique_ptr<Object> Archive::Member::Parse() const {
  try {
    if (HasMagic(bytes)) Fail("it is an archive inside an archive");
    return archive->format_.Parse(FullName(), {bytes, nullptr});
  } catch (const Error& error) {
    throw error.After(FullName(), ": ");
  }
}

}  // namespace orclink::format
