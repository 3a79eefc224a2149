#pragma once

#include <limits>

#include "worker/program/ops.h"

namespace shoal {

// Notation and common formulas on top of ops.h. They need no kernels or gradient rules.

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Value operator-(Value x) { return unary(Op::kNeg, x); }
inline Value operator+(Value a, Value b) { return binary(Op::kAdd, a, b); }
inline Value operator-(Value a, Value b) { return binary(Op::kSub, a, b); }
inline Value operator*(Value a, Value b) { return binary(Op::kMul, a, b); }
inline Value operator/(Value a, Value b) { return binary(Op::kDiv, a, b); }
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }
inline Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
inline Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

inline Value equal(Value a, Value b) { return binary(Op::kEqual, a, b); }
inline Value less(Value a, Value b) { return binary(Op::kLess, a, b); }
inline Value is_positive(Value x) { return less(scalar_like(x, 0), x); }
inline Value logical_not(Value x) { return equal(x, scalar_like(x, 0)); }
inline Value logical_and(Value a, Value b) { return binary(Op::kMin, a, b); }
inline Value logical_or(Value a, Value b) { return binary(Op::kMax, a, b); }
inline Value zero_unless(Value condition, Value x) {
  return where(condition, x, scalar_like(x, 0));
}

// begin, begin + 1, ..., end - 1.
Axes axis_range(int64_t begin, int64_t end);
// The first `count` dimensions.
Shape leading(const Shape& shape, int64_t count);
// The int64 vector 0, 1, ..., count - 1, laid along `axis` of `rank` dimensions.
Value positions(Program& program, int64_t count, int64_t axis = 0, int64_t rank = 1);

Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, const Axes& axes);
// Prepends dimensions of size 1.
Value with_rank(Value x, int64_t rank);
// The matrix whose rows span the dimensions before `axis`.
Value flatten(Value x, int64_t axis);
Value swap_last_two(Value x);
Value narrow(Value x, int64_t axis, int64_t start, int64_t count);

// These two keep the reduced axes.
Value sum(Value x, const Axes& axes);
Value mean(Value x, const Axes& axes);
// A scalar.
Value sum_all(Value x);
// Undoes the broadcast of a `shape` by summing.
Value sum_to(Value x, const Shape& shape);

// Either bound may be empty. The gradient passes at the bounds, as in torch.clamp.
Value clamp(Value x, Value low, Value high);
Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);
// For each element of `indices`, its position in row-major `shape` when it replaces its own
// coordinate along `axis`.
Value element_positions(const Shape& shape, Value indices, int64_t axis);
// `indices` counted from the start of a dimension of `size`. Throws IndexError when run.
Value checked_indices(Value indices, int64_t size);
// As torch.gather.
Value gather_elements(Value data, Value indices, int64_t axis);

}  // namespace shoal
