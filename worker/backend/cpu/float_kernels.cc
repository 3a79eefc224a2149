// Highway compiles this file once for each instruction set.

#include "worker/backend/cpu/block_kernels.h"
#include "worker/backend/cpu/block_loop.h"

// The newer flavours of AVX-512 add nothing for float32, and each costs build time.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/float_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

HWY_INLINE Vector all(float number) { return hn::Set(Tag(), number); }

// Highway's functions are defined on finite ranges; these add what IEEE 754 says outside them.

HWY_INLINE Vector exp(Vector x) { return hn::Exp(Tag(), hn::Clamp(x, all(-105), all(89))); }

HWY_INLINE Vector log(Vector x) {
  Vector result = hn::IfThenElse(hn::IsInf(x), x, hn::Log(Tag(), x));
  result = hn::IfThenElse(hn::Eq(x, all(0)), hn::Neg(hn::Inf(Tag())), result);
  return hn::IfThenElse(hn::Lt(x, all(0)), hn::NaN(Tag()), result);
}

HWY_INLINE Vector polynomial(Vector x, std::initializer_list<float> highest_first) {
  Vector sum = all(0);
  for (const float coefficient : highest_first) sum = hn::MulAdd(sum, x, all(coefficient));
  return sum;
}

// Near zero the Taylor series, elsewhere Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Vector erf(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector series =
      polynomial(square, {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1});
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.3275911F), all(1)));
  const Vector tail =
      polynomial(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0});
  return hn::IfThenElse(hn::Lt(square, all(0.25F)), hn::Mul(hn::Mul(x, all(M_2_SQRTPI)), series),
                        hn::CopySign(hn::NegMulAdd(tail, exp(hn::Neg(square)), all(1)), x));
}

constexpr bool is_transcendental(Op op) {
  return op == Op::kExp || op == Op::kLog || (op >= Op::kErf && op <= Op::kSoftplus);
}

template <Op kOp>
HWY_INLINE Vector transcendental(Vector x) {
  Vector y = x;
  if constexpr (kOp == Op::kExp) y = exp(x);
  if constexpr (kOp == Op::kLog) y = log(x);
  if constexpr (kOp == Op::kErf) y = erf(x);
  if constexpr (kOp == Op::kTanh) y = hn::Tanh(Tag(), hn::Clamp(x, all(-20), all(20)));
  if constexpr (kOp == Op::kSigmoid) y = hn::Div(all(1), hn::Add(all(1), exp(hn::Neg(x))));
  if constexpr (kOp == Op::kSoftplus) {
    y = hn::Add(hn::ZeroIfNegative(x), hn::Log1p(Tag(), exp(hn::Neg(hn::Abs(x)))));
  }
  return hn::IfThenElse(hn::IsNaN(x), x, y);
}

template <Op kOp>
void kernel(const void* a, const void* b, const void* c, void* out, int64_t count) {
  if constexpr (is_transcendental(kOp)) {
    const Tag tag;
    const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
    const auto* x = static_cast<const float*>(a);
    auto* y = static_cast<float*>(out);
    int64_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(transcendental<kOp>(hn::LoadU(tag, x + i)), tag, y + i);
    }
    if (i < count) {
      hn::StoreN(transcendental<kOp>(hn::LoadN(tag, x + i, count - i)), tag, y + i, count - i);
    }
  } else {
    apply_to_block<kOp, float>(a, b, c, out, count);
  }
}

BlockKernel select_kernel(Op op) {
  return with_constant_op(op, []<Op kOp>() -> BlockKernel { return kernel<kOp>; });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

HWY_EXPORT(select_kernel);

BlockKernel find_float_kernel(Op op) { return HWY_DYNAMIC_DISPATCH(select_kernel)(op); }

}  // namespace shoal::cpu
#endif
