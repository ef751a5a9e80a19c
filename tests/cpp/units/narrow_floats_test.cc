// The reference is LLVM's APFloat, which folds these conversions at compile time.
#include "load/narrow_floats.h"

#include <gtest/gtest.h>
#include <llvm/ADT/APFloat.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "support/address_range.h"

namespace orclink::load {
namespace {

using llvm::APFloat;

template <typename Signature>
Signature* HelperNamed(std::string_view name) {
  for (const os::Builtin& helper : ListNarrowFloatHelpers()) {
    if (name == helper.name) return AsPointer<Signature*>(helper.address);
  }
  std::abort();
}

APFloat Converted(APFloat value, const llvm::fltSemantics& format) {
  bool inexact = false;
  value.convert(format, APFloat::rmNearestTiesToEven, &inexact);
  return value;
}

uint64_t BitsOf(const APFloat& value) { return value.bitcastToAPInt().getZExtValue(); }

// Tries every narrow value, the tie after it and that tie's two neighbours, then random bits.
template <typename Wide, typename Bits>
void CheckNarrowing(std::string_view name, const llvm::fltSemantics& format) {
  auto* narrow = HelperNamed<float(Wide)>(name);
  const auto check = [&](Wide value) {
    ASSERT_EQ(std::bit_cast<uint32_t>(narrow(value)) & 0xffff,
              BitsOf(Converted(APFloat(value), format)))
        << name << " of " << std::hexfloat << value;
  };
  const auto value_of = [&](uint32_t bits) {
    return Converted(APFloat(format, llvm::APInt(16, bits)), APFloat::IEEEdouble())
        .convertToDouble();
  };
  constexpr Wide kInfinity = std::numeric_limits<Wide>::infinity();
  for (uint32_t bits = 0; bits < 0xffff && !testing::Test::HasFailure(); ++bits) {
    const double value = value_of(bits);
    const double next = value_of(bits + 1);
    const double step = std::isinf(next) ? value - value_of(bits - 1) : next - value;
    const auto middle = static_cast<Wide>(value + step / 2);
    check(static_cast<Wide>(value));
    check(middle);
    check(std::nextafter(middle, kInfinity));
    check(std::nextafter(middle, -kInfinity));
  }
  std::mt19937_64 random(1);
  for (int round = 0; round < 20000 && !testing::Test::HasFailure(); ++round) {
    check(std::bit_cast<Wide>(static_cast<Bits>(random())));
  }
}

TEST(NarrowFloats, FloatToHalf) {
  CheckNarrowing<float, uint32_t>("__truncsfhf2", APFloat::IEEEhalf());
}

TEST(NarrowFloats, DoubleToHalf) {
  CheckNarrowing<double, uint64_t>("__truncdfhf2", APFloat::IEEEhalf());
}

TEST(NarrowFloats, FloatToBfloat) {
  CheckNarrowing<float, uint32_t>("__truncsfbf2", APFloat::BFloat());
}

TEST(NarrowFloats, DoubleToBfloat) {
  CheckNarrowing<double, uint64_t>("__truncdfbf2", APFloat::BFloat());
}

TEST(NarrowFloats, EveryHalfWidensExactlyAndComesBack) {
  auto* widen = HelperNamed<float(float)>("__extendhfsf2");
  auto* widen_integer = HelperNamed<float(uint16_t)>("__gnu_h2f_ieee");
  auto* narrow_to_integer = HelperNamed<uint16_t(float)>("__gnu_f2h_ieee");
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const APFloat wide =
        Converted(APFloat(APFloat::IEEEhalf(), llvm::APInt(16, bits)), APFloat::IEEEsingle());
    // The upper half of the register holds whatever the caller left there.
    ASSERT_EQ(std::bit_cast<uint32_t>(widen(std::bit_cast<float>(bits | 0x12340000))),
              BitsOf(wide));
    ASSERT_EQ(std::bit_cast<uint32_t>(widen_integer(bits)), BitsOf(wide));
    ASSERT_EQ(narrow_to_integer(wide.convertToFloat()),
              BitsOf(Converted(wide, APFloat::IEEEhalf())));
  }
}

}  // namespace
}  // namespace orclink::load
