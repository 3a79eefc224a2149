#include "worker/program/math.h"

#include <numeric>

namespace shoal {
namespace {

// Subtracting the largest element keeps exp finite and changes neither value nor gradient.
Value shifted_by_maximum(Value x, int64_t axis) {
  return x - stop_gradient(reduce(Op::kReduceMax, x, {axis}));
}

}  // namespace

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape leading(const Shape& shape, int64_t count) { return {shape.begin(), shape.begin() + count}; }

Value positions(Program& program, int64_t count, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return program.constant(Tensor::of(std::move(shape), axis_range(0, count)));
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, const Axes& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    if (x.dimension(axis) != 1) {
      throw InputError("cannot squeeze axis {} of {}", axis, to_string(x.shape()));
    }
    shape[x.axis(axis)] = -1;
  }
  std::erase(shape, -1);
  return reshape(x, std::move(shape));
}

Value with_rank(Value x, int64_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(x, std::move(shape));
}

Value flatten(Value x, int64_t axis) {
  const std::span<const int64_t> shape = x.shape();
  return reshape(x, {element_count(shape.first(axis)), element_count(shape.subspan(axis))});
}

Value swap_last_two(Value x) {
  Axes permutation = axis_range(0, x.rank());
  std::swap(permutation[x.axis(-1)], permutation[x.axis(-2)]);
  return transpose(x, std::move(permutation));
}

Value narrow(Value x, int64_t axis, int64_t start, int64_t count) {
  return slice(x, {.axis = axis, .start = start}, count);
}

Value sum(Value x, const Axes& axes) { return reduce(Op::kReduceSum, x, axes); }

Value mean(Value x, const Axes& axes) {
  const Value total = sum(x, axes);
  if (total.size() == 0) return total;
  const int64_t count = x.size() / total.size();
  return total / static_cast<double>(count);
}

Value sum_all(Value x) { return reshape(sum(x, axis_range(0, x.rank())), {}); }

Value sum_to(Value x, const Shape& shape) {
  const int64_t added = x.rank() - std::ssize(shape);
  Axes axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return reshape(sum(x, axes), shape);
}

Value clamp(Value x, Value low, Value high) {
  if (low) x = where(less(x, low), low, x);
  if (high) x = where(less(high, x), high, x);
  return x;
}

Value softmax(Value x, int64_t axis) {
  const Value powers = unary(Op::kExp, shifted_by_maximum(x, axis));
  return powers / sum(powers, {axis});
}

Value log_softmax(Value x, int64_t axis) {
  const Value shifted = shifted_by_maximum(x, axis);
  return shifted - unary(Op::kLog, sum(unary(Op::kExp, shifted), {axis}));
}

Value checked_indices(Value indices, int64_t size) {
  return gather(positions(indices.program(), size), indices, 0);
}

Value element_positions(const Shape& shape, Value indices, int64_t axis) {
  const int64_t rank = std::ssize(shape);
  axis = normalize_axis(axis, rank);
  Value result;
  for (int64_t i = 0; i < rank; ++i) {
    if (indices.rank() != rank || (i != axis && indices.shape()[i] > shape[i])) {
      throw InputError("indices {} do not fit data {}", to_string(indices.shape()),
                       to_string(shape));
    }
    const Value coordinate = i == axis ? checked_indices(indices, shape[i])
                                       : positions(indices.program(), indices.shape()[i], i, rank);
    result = result ? result * static_cast<double>(shape[i]) + coordinate : coordinate;
  }
  return result;
}

Value gather_elements(Value data, Value indices, int64_t axis) {
  return gather(reshape(data, {data.size()}), element_positions(data.shape(), indices, axis), 0);
}

}  // namespace shoal
