#include "support/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdio>

namespace orclink {
namespace {

// The length of the character that starts `text`; 0 if it is a control character or not UTF-8.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (next >> 6 != 2) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeastCode[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = PrintableLength(text.substr(at))) {
      at += length;
      continue;
    }
    const auto lead = static_cast<unsigned char>(text[at]);
    result.append(text, 0, at).append(lead < 16 ? "\\x0" : "\\x").append(Hex(lead));
    text.remove_prefix(std::exchange(at, 0) + 1);
  }
  result += text;
  return result;
}

std::string PrintableLines(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [line, rest] = Split(text, '\n');
    result += Printable(line) + (rest.empty() ? "" : "\n");
    text = rest;
  }
  return result;
}

unsigned EditDistance(std::string_view left, std::string_view right, unsigned limit) {
  if (std::max(left.size(), right.size()) - std::min(left.size(), right.size()) >= limit)
    return limit;
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter;
  };
  const size_t same = std::ranges::mismatch(left, right, {}, lower, lower).in1 - left.begin();
  left.remove_prefix(same);
  right.remove_prefix(same);
  if (left.empty() || right.empty()) return left.size() + right.size();
  return 1 + std::min({EditDistance(left.substr(1), right.substr(1), limit - 1),
                       EditDistance(left.substr(1), right, limit - 1),
                       EditDistance(left, right.substr(1), limit - 1)});
}

std::string Hex(uint64_t value) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + 16, value, 16).ptr};
}

std::string ByteCount(uint64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.4g %s", amount, kUnits[unit]);
  return text.data();
}

}  // namespace orclink
