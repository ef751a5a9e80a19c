// The tables that Microsoft's <charconv> and <format> take from the static msvcprt.lib, computed
// from their definitions. The headers hold the tables' sizes and the places of their rows.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "format/coff/coff.h"

namespace orclink::format::coff {
namespace {

using Words = std::vector<uint32_t>;  // The lowest word comes first, in numbers and in tables.

constexpr uint32_t kBillion = 1'000'000'000;

// A whole number of any size. Divisions round down.
struct Natural {
  Natural& MultiplyAdd(uint32_t factor, int64_t carry) {
    for (uint32_t& word : words) {
      carry += int64_t{word} * factor;
      word = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
    words.push_back(static_cast<uint32_t>(carry));
    return Trim();
  }
  Natural& Add(int addend) { return MultiplyAdd(1, addend); }
  Natural& Multiply(uint32_t factor, int times = 1) {
    while (times-- > 0) MultiplyAdd(factor, 0);
    return *this;
  }
  // Returns the last remainder.
  uint32_t Divide(uint32_t divisor, int times = 1) {
    uint64_t rest = 0;
    while (times-- > 0) {
      rest = 0;
      for (size_t index = words.size(); index-- > 0; rest %= divisor) {
        rest = rest << 32 | words[index];
        words[index] = static_cast<uint32_t>(rest / divisor);
      }
    }
    Trim();
    return static_cast<uint32_t>(rest);
  }
  // Times 2^bits, where `bits` may be negative.
  Natural Shifted(int bits) const {
    Natural result{Words(std::max(width() + bits + 31, 0) / 32)};
    for (int index = 0; std::cmp_less(index, result.words.size()); ++index)
      result.words[index] = BitsFrom(32 * index - bits);
    return result;
  }

  int width() const {
    return static_cast<int>(32 * words.size()) -
           (words.empty() ? 0 : std::countl_zero(words.back()));
  }
  uint32_t BitsFrom(int bit) const {
    const auto at = [&](size_t index) { return index < words.size() ? words[index] : uint64_t{0}; };
    return static_cast<uint32_t>((at((bit >> 5) + 1) << 32 | at(bit >> 5)) >> (bit & 31));
  }
  void AppendTo(Words& table, int bits) const {
    for (int bit = 0; bit < bits; bit += 32) table.push_back(BitsFrom(bit));
  }
  Natural& Trim() {
    while (!words.empty() && words.back() == 0) words.pop_back();
    return *this;
  }

  Words words = {1};
};

// ---- The shortest digits that read back the same, by Ryu ----

// The first 121 bits of each 5^n.
Words PowersOfFive() {
  Words table;
  Natural power;
  for (int n = 0; n < 326; ++n, power.Multiply(5))
    power.Shifted(121 - power.width()).AppendTo(table, 128);
  return table;
}

// The first 122 bits of each 5^-n, plus one.
Words InversePowersOfFive() {
  constexpr int kScale = 1024;
  Words table;
  Natural power;
  Natural inverse = power.Shifted(kScale);
  for (int n = 0; n < 292; ++n, power.Multiply(5), inverse.Divide(5))
    inverse.Shifted(power.width() + 121 - kScale).Add(1).AppendTo(table, 128);
  return table;
}

// ---- A given number of digits, nine at a time, with a row for every 16 binary exponents ----

constexpr int kExtraBits = 120;

// Appends the factor modulo 10^9 * 2^136, in 192 bits. Returns false, instead, if that is zero.
bool AppendFactor(Words& table, const Natural& factor) {
  const uint64_t high =
      uint64_t{factor.Shifted(-136).Divide(kBillion)} << 8 | (factor.BitsFrom(128) & 0xff);
  const std::array entry = {factor.BitsFrom(0),          factor.BitsFrom(32),
                            factor.BitsFrom(64),         factor.BitsFrom(96),
                            static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)};
  if (entry == decltype(entry){}) return false;
  table.insert(table.end(), entry.begin(), entry.end());
  return true;
}

// 2^(exponent + 120) / 10^(9n) + 1, for each n that 16 more digits than 2^exponent's can reach.
Words FactorsBeforePoint() {
  Words table;
  for (int exponent = 0; exponent < 1024; exponent += 16) {
    Natural factor = Natural().Shifted(exponent + kExtraBits);
    const int digits = exponent * 30103 / 100000 + 1 + 16;
    for (int done = 0; done < digits; done += 9, factor.Divide(kBillion))
      AppendFactor(table, Natural(factor).Add(1));
  }
  return table;
}

// 10^(9n) * 2^(120 - exponent), from the first that has more than 66 bits until the digits end.
Words FactorsAfterPoint() {
  Words table;
  for (int exponent = 0; exponent < 1088; exponent += 16) {
    for (Natural power;;) {
      const Natural factor = power.Multiply(kBillion).Shifted(kExtraBits - exponent);
      if (factor.width() > 66 && !AppendFactor(table, factor)) break;
    }
  }
  return table;
}

// ---- The choice between %e and %f, from the greatest value with each decimal exponent ----

// Appends the greatest Real that is less than bound * 10^tens * 2^twos.
template <typename Real>
void AppendGreatestBelow(Words& table, const Natural& bound, int tens, int twos) {
  using Limits = std::numeric_limits<Real>;
  constexpr int kScale = 256;
  Natural scaled = bound.Shifted(kScale + twos).Multiply(10, tens).Add(-1);
  scaled.Divide(10, -tens);
  const int exponent = scaled.width() - kScale;
  const Natural digits = scaled.Shifted(Limits::digits - scaled.width());
  // The first digit of the significand adds one to the field of the exponent.
  const auto field = [](int value) {
    return static_cast<uint64_t>(value - Limits::min_exponent) << (Limits::digits - 1);
  };
  const uint64_t bits =
      std::min(field(exponent) + (uint64_t{digits.BitsFrom(32)} << 32 | digits.BitsFrom(0)),
               field(Limits::max_exponent + 2) - 1);
  for (size_t bit = 0; bit < 8 * sizeof(Real); bit += 32)
    table.push_back(static_cast<uint32_t>(bits >> bit));
}

template <typename Real>
Words ExponentBounds() {
  Words table;
  for (int exponent = -5; exponent <= std::numeric_limits<Real>::max_exponent10; ++exponent)
    AppendGreatestBelow<Real>(table, {}, exponent + 1, 0);
  return table;
}

// With few digits, rounding raises the exponent of any value from 99...9.5 on.
template <typename Real, int kMostDigits>
Words RoundedExponentBounds() {
  Words table;
  Natural twice_bound;
  for (int digits = 1; digits <= kMostDigits; ++digits) {
    twice_bound.MultiplyAdd(10, 9);
    for (int exponent = -5; exponent < digits; ++exponent)
      AppendGreatestBelow<Real>(table, twice_bound, exponent + 1 - digits, -1);
  }
  return table;
}

// ---- Reading ----

// 10^10, 10^20 and so on to 10^380, each without its low words of zeros.
Words LargePowersOfTen() {
  Words table;
  Natural power;
  for (int n = 0; n < 38; ++n) {
    const Words& words = power.Multiply(10, 10).words;
    table.insert(table.end(), std::ranges::find_if(words, std::identity()), words.end());
  }
  return table;
}

// Made on first use, which is safe because Windows has no fork. A load may run during exit, so the
// table is never destroyed.
template <Words (*kCompute)()>
std::string_view BytesOf() {
  static const Words& table = *new Words(kCompute());
  return {reinterpret_cast<const char*>(table.data()), table.size() * sizeof(uint32_t)};
}

}  // namespace

std::string_view FindCharconvTable(std::string_view name) {
  static constexpr auto kTables =
      std::to_array<std::pair<std::string_view, std::string_view (*)()>>({
          {"?__DOUBLE_POW5_SPLIT@std@@3QAY01$$CB_KA", BytesOf<PowersOfFive>},
          {"?__DOUBLE_POW5_INV_SPLIT@std@@3QAY01$$CB_KA", BytesOf<InversePowersOfFive>},
          {"?__POW10_SPLIT@std@@3QAY02$$CB_KA", BytesOf<FactorsBeforePoint>},
          {"?__POW10_SPLIT_2@std@@3QAY02$$CB_KA", BytesOf<FactorsAfterPoint>},
          {"?_Ordinary_X_table@?$_General_precision_tables_2@M@std@@2QBIB",
           BytesOf<ExponentBounds<float>>},
          {"?_Ordinary_X_table@?$_General_precision_tables_2@N@std@@2QB_KB",
           BytesOf<ExponentBounds<double>>},
          {"?_Special_X_table@?$_General_precision_tables_2@M@std@@2QBIB",
           BytesOf<RoundedExponentBounds<float, 7>>},
          {"?_Special_X_table@?$_General_precision_tables_2@N@std@@2QB_KB",
           BytesOf<RoundedExponentBounds<double, 15>>},
          {"?_Large_power_data@std@@3QBIB", BytesOf<LargePowersOfTen>},
      });
  for (const auto& [known, bytes] : kTables) {
    if (name == known) return bytes();
  }
  return {};
}

}  // namespace orclink::format::coff
