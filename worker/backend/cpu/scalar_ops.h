#pragma once

#include <cmath>
#include <type_traits>

#include "worker/program/program.h"

namespace shoal::cpu {

// What each elementwise op does to one element. Integers wrap around and never trap.

constexpr bool is_unary(Op op) { return op >= Op::kNeg && op <= Op::kRelu; }

template <Op kOp, typename T>
[[gnu::always_inline]] inline T apply_to_floats(T a, T b) {
  if constexpr (kOp == Op::kNeg) return -a;
  if constexpr (kOp == Op::kAbs) return std::abs(a);
  if constexpr (kOp == Op::kFloor) return std::floor(a);
  if constexpr (kOp == Op::kRound) return std::nearbyint(a);
  if constexpr (kOp == Op::kSqrt) return std::sqrt(a);
  if constexpr (kOp == Op::kExp) return std::exp(a);
  if constexpr (kOp == Op::kLog) return std::log(a);
  if constexpr (kOp == Op::kSin) return std::sin(a);
  if constexpr (kOp == Op::kCos) return std::cos(a);
  if constexpr (kOp == Op::kErf) return std::erf(a);
  if constexpr (kOp == Op::kTanh) return std::tanh(a);
  if constexpr (kOp == Op::kSigmoid) return 1 / (1 + std::exp(-a));
  if constexpr (kOp == Op::kSoftplus) return (a < 0 ? 0 : a) + std::log1p(std::exp(-std::abs(a)));
  if constexpr (kOp == Op::kAdd) return a + b;
  if constexpr (kOp == Op::kSub) return a - b;
  if constexpr (kOp == Op::kMul) return a * b;
  if constexpr (kOp == Op::kDiv) return a / b;
  if constexpr (kOp == Op::kRemainder) return std::fmod(a, b);
  if constexpr (kOp == Op::kPow) return std::pow(a, b);
  return a;
}

template <Op kOp>
[[gnu::always_inline]] inline int64_t apply_to_integers(int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  if constexpr (kOp == Op::kNeg) return -x;
  if constexpr (kOp == Op::kAbs) return a < 0 ? -x : x;
  if constexpr (kOp == Op::kAdd) return x + y;
  if constexpr (kOp == Op::kSub) return x - y;
  if constexpr (kOp == Op::kMul) return x * y;
  if constexpr (kOp == Op::kDiv) return b == 0 ? 0 : b == -1 ? static_cast<int64_t>(-x) : a / b;
  if constexpr (kOp == Op::kRemainder) return b == 0 || b == -1 ? 0 : a % b;
  if constexpr (kOp == Op::kPow) {
    if (b < 0 && a != 1 && a != -1) return 0;
    uint64_t power = 1;
    for (uint64_t base = x, bits = y; bits != 0; bits >>= 1, base *= base) {
      if ((bits & 1) != 0) power *= base;
    }
    return power;
  }
  return a;
}

template <Op kOp, typename T>
[[gnu::always_inline]] inline auto apply(T a, T b) {
  if constexpr (kOp == Op::kEqual) {
    return static_cast<uint8_t>(a == b);
  } else if constexpr (kOp == Op::kLess) {
    return static_cast<uint8_t>(a < b);
  } else if constexpr (kOp == Op::kLessEqual) {
    return static_cast<uint8_t>(a <= b);
  } else if constexpr (kOp == Op::kMax || kOp == Op::kMin) {
    const bool first = kOp == Op::kMax ? a > b : a < b;
    return first || std::isnan(a) ? a : b;
  } else if constexpr (kOp == Op::kRelu) {
    return T{0} > a ? T{0} : a;
  } else if constexpr (kOp == Op::kGate) {
    return b > T{0} ? a : T{0};
  } else if constexpr (kOp == Op::kSign) {
    return a > T{0} ? T{1} : T{0} > a ? static_cast<T>(-1) : a;
  } else if constexpr (std::is_floating_point_v<T>) {
    return apply_to_floats<kOp>(a, b);
  } else {
    return static_cast<T>(apply_to_integers<kOp>(a, b));
  }
}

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
