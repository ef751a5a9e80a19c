// Names and numbers as people should read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace orclink {

// Joins text and integers.
template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::string text;
  const auto append = [&]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

// What lies before and after the first `separator`. With none, the second part is empty.
inline std::pair<std::string_view, std::string_view> Split(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  return {text.substr(0, at), at == text.npos ? std::string_view() : text.substr(at + 1)};
}

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

inline bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Valid UTF-8 on one line: control characters and stray bytes become \xNN.
std::string Printable(std::string_view text);
// The same for each line of a message.
std::string PrintableLines(std::string_view text);

// The name as written in the source, printable. The build supplies this from the system's
// demangler: see os/posix/demangle.cc.
std::string Demangled(std::string_view symbol);

// How many characters must be added, dropped or changed to turn one name into the other, ignoring
// case; `limit` if it is that many or more. For a small limit it takes linear time.
unsigned EditDistance(std::string_view left, std::string_view right, unsigned limit);
// The greatest distance at which another name is worth suggesting for this one.
inline unsigned MostTyposIn(std::string_view name) { return name.size() < 6 ? name.size() / 3 : 2; }

// Without "0x".
std::string Hex(uint64_t value);

// "12 bytes", "1.5 MiB", "64 GiB".
std::string ByteCount(uint64_t bytes);

}  // namespace orclink
