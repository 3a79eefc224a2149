#pragma once

#include "worker/backend/scalar_ops.h"

namespace shoal::cpu {

// The loop of a BlockKernel. It is inlined, and so vectorised for the caller's instruction set.
template <Op kOp, typename T>
[[gnu::always_inline]] inline void apply_to_block(const void* a, const void* b, const void* c,
                                                  void* out, int64_t count) {
  if constexpr (kOp == Op::kWhere) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T chosen = static_cast<const T*>(b)[i];
      const T other = static_cast<const T*>(c)[i];
      static_cast<T*>(out)[i] = static_cast<const uint8_t*>(a)[i] != 0 ? chosen : other;
    }
  } else {
    const auto* x = static_cast<const T*>(a);
    const auto* y = static_cast<const T*>(is_unary(kOp) ? a : b);
    auto* result = static_cast<decltype(apply<kOp>(T{}, T{}))*>(out);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[i] = apply<kOp>(x[i], y[i]);
  }
}

// Returns `select.operator()<op>()` for an op from kNeg to kWhere.
template <Op kFirst = Op::kNeg, typename Select>
auto with_constant_op(Op op, Select select) {
  if constexpr (kFirst != Op::kWhere) {
    constexpr auto kNext = static_cast<Op>(static_cast<int>(kFirst) + 1);
    if (op != kFirst) return with_constant_op<kNext>(op, select);
  }
  return select.template operator()<kFirst>();
}

}  // namespace shoal::cpu
