#pragma once

#include <cmath>
#include <type_traits>

#include "worker/program/op.h"

namespace shoal {

// What each elementwise op does to one element. Integers wrap around and never trap. GPU kernels
// are compiled with this text too, and have only the std names in gpu/device_code/std_subset.h.

template <typename T>
[[gnu::always_inline]] inline bool is_nan(T a) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(a);
  return false;
}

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
    return first || is_nan(a) ? a : b;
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

}  // namespace shoal
