#include "common/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/half.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using Float16s = hn::Rebind<hwy::float16_t, Floats>;

HWY_INLINE hn::Vec<Halves> narrow(HalfFormat format, bool saturate, hn::Vec<Floats> value) {
  if (saturate) {
    const auto largest = hn::Set(Floats(), largest_half(format));
    value = hn::IfThenElse(hn::IsFinite(value), hn::Clamp(value, hn::Neg(largest), largest), value);
  }
  if (format == HalfFormat::kFloat16) return hn::BitCast(Halves(), hn::DemoteTo(Float16s(), value));
  // With integers, because the bfloat16 instructions of some processors flush subnormal numbers.
  const auto bits = hn::BitCast(Words(), value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(Words(), 0x7fff)));
  const auto quiet = hn::Or(bits, hn::Set(Words(), 0x400000));
  const auto wide = hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(value)), quiet, rounded);
  return hn::TruncateTo(Halves(), hn::ShiftRight<16>(wide));
}

HWY_INLINE hn::Vec<Floats> widen(HalfFormat format, hn::Vec<Halves> half) {
  const auto bits = hn::PromoteTo(Words(), half);
  if (format == HalfFormat::kBfloat16) return hn::BitCast(Floats(), hn::ShiftLeft<16>(bits));
  const auto value = hn::PromoteTo(Floats(), hn::BitCast(Float16s(), half));
  // Where Highway emulates float16, it takes infinities and NaNs for large numbers.
  const auto exponent = hn::Set(Words(), 0x7c00);
  const auto special = hn::Eq(hn::And(bits, exponent), exponent);
  return hn::Or(value,
                hn::BitCast(Floats(), hn::IfThenElseZero(special, hn::Set(Words(), 0x7f800000))));
}

void narrow_all(HalfFormat format, bool saturate, const float* from, uint16_t* to, size_t count) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(narrow(format, saturate, hn::LoadU(Floats(), from + i)), Halves(), to + i);
  }
  if (i == count) return;
  const auto tail = hn::LoadN(Floats(), from + i, count - i);
  hn::StoreN(narrow(format, saturate, tail), Halves(), to + i, count - i);
}

void widen_all(HalfFormat format, const uint16_t* from, float* to, size_t count) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(widen(format, hn::LoadU(Halves(), from + i)), Floats(), to + i);
  }
  if (i == count) return;
  hn::StoreN(widen(format, hn::LoadN(Halves(), from + i, count - i)), Floats(), to + i, count - i);
}

float find_largest(const float* values, size_t count) {
  const size_t lanes = hn::Lanes(Floats());
  const auto magnitude = [](hn::Vec<Floats> x)
                             HWY_ATTR { return hn::IfThenElseZero(hn::IsFinite(x), hn::Abs(x)); };
  auto largest = hn::Zero(Floats());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    largest = hn::Max(largest, magnitude(hn::LoadU(Floats(), values + i)));
  }
  if (i < count) largest = hn::Max(largest, magnitude(hn::LoadN(Floats(), values + i, count - i)));
  return hn::ReduceMax(Floats(), largest);
}

}  // namespace
}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {
namespace {

HWY_EXPORT(narrow_all);
HWY_EXPORT(widen_all);
HWY_EXPORT(find_largest);

}  // namespace

void to_half(HalfFormat format, std::span<const float> values, std::span<uint16_t> halves,
             HalfOverflow overflow) {
  HWY_DYNAMIC_DISPATCH(narrow_all)(format, overflow == HalfOverflow::kSaturate, values.data(),
                                   halves.data(), values.size());
}

void from_half(HalfFormat format, std::span<const uint16_t> halves, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(widen_all)(format, halves.data(), values.data(), halves.size());
}

float largest_magnitude(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(find_largest)(values.data(), values.size());
}

}  // namespace shoal
#endif
