#include "load/narrow_floats.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace orclink::load {
namespace {

constexpr int kHalfFraction = 10;
constexpr int kBrainFraction = 7;

// Drops the low bits of `digits`, rounding as the CPU now does. The CPU decides, and raises the
// inexact flag, by adding a fraction on the same side of a half to a float too large to hold it.
uint64_t Round(uint64_t digits, int dropped, bool is_negative) {
  const uint64_t kept = digits >> dropped;
  const uint64_t rest = digits - (kept << dropped);
  const uint64_t half = uint64_t{1} << (dropped - 1);
  if (rest == 0) return kept;
  const float sign = is_negative ? -1 : 1;
  const volatile float whole = sign * (kept % 2 ? 0x1p23F + 1 : 0x1p23F);
  const volatile float sum = whole + sign * (rest < half ? 0.25F : (rest == half ? 0.5F : 0.75F));
  return kept + (sum != whole);
}

template <int kFraction, typename Wide>
uint16_t Narrow(Wide value) {
  constexpr int kWideFraction = std::numeric_limits<Wide>::digits - 1;
  constexpr int kWideBias = std::numeric_limits<Wide>::max_exponent - 1;
  constexpr int kDropped = kWideFraction - kFraction;
  constexpr uint64_t kOne = uint64_t{1} << kWideFraction;
  constexpr uint64_t kInfinity = 0x7fff >> kFraction << kFraction;
  const uint64_t bits =
      std::bit_cast<std::conditional_t<sizeof(Wide) == 4, uint32_t, uint64_t>>(value);
  const uint64_t sign = bits >> (8 * sizeof(Wide) - 1) << 15;
  const int wide_exponent = static_cast<int>(bits >> kWideFraction) & (2 * kWideBias + 1);
  uint64_t digits = bits % kOne;
  if (wide_exponent > 2 * kWideBias) {
    if (digits != 0 && digits < kOne / 2) std::feraiseexcept(FE_INVALID);  // A signalling NaN.
    return sign | kInfinity | (digits != 0 ? (digits | kOne / 2) >> kDropped : 0);
  }
  int exponent = std::max(wide_exponent, 1) - kWideBias + (1 << (14 - kFraction)) - 1;
  if (wide_exponent > 0) digits |= kOne;
  for (; digits != 0 && digits < kOne; digits *= 2) --exponent;

  const int dropped = std::min(kDropped + std::max(0, 1 - exponent), kWideFraction + 2);
  // The leading one, and any carry out of the fraction, add themselves to the exponent.
  const uint64_t magnitude =
      (uint64_t(std::max(exponent, 1) - 1) << kFraction) + Round(digits, dropped, sign);
  if (magnitude >= kInfinity) {
    std::feraiseexcept(FE_OVERFLOW | FE_INEXACT);
    return sign | (kInfinity - 1 + Round(3, 2, sign));
  }
  // A result underflows if it is inexact, and would be below the normal ones with any exponent.
  const bool is_tiny =
      exponent < 0 || (exponent == 0 && Round(digits, kDropped, sign) < 2 << kFraction);
  if (is_tiny && digits % (uint64_t{1} << dropped) != 0) std::feraiseexcept(FE_UNDERFLOW);
  return sign | magnitude;
}

float WidenHalf(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t shifted = (half & 0x7fffU) << 13;
  if ((half & 0x7c00) == 0x7c00) {
    const bool is_nan = (half & 0x3ff) != 0;
    if (is_nan && (half & 0x200) == 0) std::feraiseexcept(FE_INVALID);
    return std::bit_cast<float>(sign | 0x7f800000 | (is_nan ? 0x400000 : 0) | shifted);
  }
  // Subnormal halves go through an integer, since the process may flush subnormal floats to zero.
  const float magnitude = (half & 0x7c00) == 0 ? static_cast<float>(half & 0x3ff) * 0x1p-24F
                                               : std::bit_cast<float>(shifted + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude));
}

// A 16-bit float is passed in the low bits of a floating-point register.
template <int kFraction, typename Wide>
float NarrowInRegister(Wide value) {
  return std::bit_cast<float>(uint32_t{Narrow<kFraction>(value)});
}

float WidenHalfInRegister(float half) { return WidenHalf(std::bit_cast<uint32_t>(half)); }

float WidenBrainInRegister(float brain) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(brain) << 16);
}

}  // namespace

std::vector<os::Builtin> ListNarrowFloatHelpers() {
  const auto helper = [](const char* name, auto* function) {
    return os::Builtin{.name = name, .address = AsAddress(function), .is_compiler_helper = true};
  };
  return {
      helper("__truncsfhf2", &NarrowInRegister<kHalfFraction, float>),
      helper("__truncdfhf2", &NarrowInRegister<kHalfFraction, double>),
      helper("__extendhfsf2", &WidenHalfInRegister),
      helper("__truncsfbf2", &NarrowInRegister<kBrainFraction, float>),
      helper("__truncdfbf2", &NarrowInRegister<kBrainFraction, double>),
      helper("__extendbfsf2", &WidenBrainInRegister),
      helper("__gnu_f2h_ieee", &Narrow<kHalfFraction, float>),
      helper("__gnu_h2f_ieee", &WidenHalf),
  };
}

}  // namespace orclink::load
