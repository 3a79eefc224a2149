#include "common/half.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace shoal {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The number that a bit pattern stands for, by the definition of the formats.
float meaning(HalfFormat format, int bits) {
  const int digits = format == HalfFormat::kFloat16 ? 10 : 7;
  const int top = 0x7fff >> digits;
  const int exponent = (bits & 0x7fff) >> digits;
  const int fraction = bits & ((1 << digits) - 1);
  const float sign = bits >= 0x8000 ? -1 : 1;
  if (exponent == top) return fraction == 0 ? sign * kInfinity : NAN;
  return sign * std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1 << digits : 0)),
                           std::max(exponent, 1) - top / 2 - digits);
}

std::vector<float> round_trip(HalfFormat format, std::vector<float> values,
                              HalfOverflow overflow = HalfOverflow::kInfinity) {
  std::vector<uint16_t> halves(values.size());
  to_half(format, values, halves, overflow);
  from_half(format, halves, values);
  return values;
}

// For each format, on each instruction set that this processor has.
template <typename Check>
void for_each_variant(const Check& check) {
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    SCOPED_TRACE(hwy::TargetName(left & -left));
    hwy::SetSupportedTargetsForTest(left & -left);
    check(HalfFormat::kFloat16);
    check(HalfFormat::kBfloat16);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Half, EveryPatternWidensExactly) {
  for_each_variant([](HalfFormat format) {
    std::vector<uint16_t> halves(1 << 16);
    std::iota(halves.begin(), halves.end(), 0);
    std::vector<float> values(halves.size());
    from_half(format, halves, values);
    for (const uint16_t bits : halves) {
      const float expected = meaning(format, bits);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(values[bits]) : values[bits] == expected)
          << bits;
    }
  });
}

TEST(Half, RoundsToNearestAndTiesToEven) {
  for_each_variant([](HalfFormat format) {
    for (int bits = 0; std::isfinite(meaning(format, bits + 1)); ++bits) {
      const float low = meaning(format, bits);
      const float high = meaning(format, bits + 1);
      const float tie = low + (high - low) / 2;
      const float even = bits % 2 == 0 ? low : high;
      ASSERT_EQ(
          round_trip(format, {low, std::nextafter(tie, low), tie, std::nextafter(tie, high), -tie}),
          (std::vector{low, low, even, high, -even}));
    }
  });
}

TEST(Half, OverflowsOrSaturatesAsAsked) {
  for_each_variant([](HalfFormat format) {
    const float huge = std::numeric_limits<float>::max();
    const float top = largest_half(format);
    EXPECT_EQ(round_trip(format, {huge, -huge, top}), (std::vector{kInfinity, -kInfinity, top}));
    EXPECT_EQ(round_trip(format, {huge, -huge, kInfinity, -kInfinity}, HalfOverflow::kSaturate),
              (std::vector{top, -top, kInfinity, -kInfinity}));
    EXPECT_TRUE(std::isnan(round_trip(format, {NAN}, HalfOverflow::kSaturate)[0]));
    EXPECT_EQ(largest_magnitude(std::vector{1.0F, NAN, -3.0F, kInfinity}), 3);
  });
}

TEST(Half, WritesNothingBeyondTheEnd) {
  for_each_variant([](HalfFormat format) {
    for (size_t count = 0; count < 40; ++count) {
      std::vector<float> values(41, 1);
      std::vector<uint16_t> halves(41, 0);
      to_half(format, std::span(values).subspan(1, count), std::span(halves).subspan(1));
      EXPECT_EQ(std::ranges::count(halves, 0), 41 - count);
      values.assign(41, 7);
      from_half(format, std::span(halves).subspan(1, count), std::span(values).subspan(1));
      EXPECT_EQ(std::ranges::count(values, 1), count);
      EXPECT_EQ(std::ranges::count(values, 7), 41 - count);
    }
  });
}

}  // namespace
}  // namespace shoal
