#include "worker/program/math.h"

namespace shoal {
namespace {

void require_float32(Value x) {
  if (x.dtype() != DType::kFloat32) throw InputError("expected float32, got {}", x.dtype());
}

Shape windowed_shape(Value x, int64_t channels, const Window& window) {
  require_float32(x);
  const size_t rank = window.kernel.size();
  if (rank < 1 || rank > 3 || x.shape().size() != rank + 2) {
    throw InputError("kernel {} does not fit input {}: 1 to 3 spatial dimensions are supported",
                     to_string(window.kernel), to_string(x.shape()));
  }
  Shape shape = {x.shape()[0], channels};
  for (size_t i = 0; i < rank; ++i) {
    const int64_t padded = x.shape()[i + 2] + window.pads_begin[i] + window.pads_end[i];
    if (padded < window.extent(i) || x.shape()[i + 2] == 0) {
      throw InputError("kernel {} is larger than input {}", to_string(window.kernel),
                       to_string(x.shape()));
    }
    shape.push_back((padded - window.extent(i)) / window.strides[i] + 1);
  }
  return shape;
}

}  // namespace

Value matmul(Value a, Value b) {
  require_float32(a);
  require_float32(b);
  if (a.rank() == 0 || b.rank() == 0 || a.dimension(-1) != b.dimension(b.rank() == 1 ? 0 : -2)) {
    throw InputError("cannot multiply {} by {}", to_string(a.shape()), to_string(b.shape()));
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), {-2});

  Shape shape =
      broadcast_shapes(leading(a.shape(), a.rank() - 2), leading(b.shape(), b.rank() - 2));
  shape.insert(shape.end(), {a.dimension(-2), b.dimension(-1)});
  if (a.dimension(-1) == 0) return filled(a, shape, 0);
  // One large product beats a batch of small ones, and so does its gradient.
  if (a.rank() > 2 && b.rank() == 2) return reshape(matmul(flatten(a, a.rank() - 1), b), shape);
  const int64_t rank = std::ssize(shape);
  return a.program().append(
      {Op::kMatMul, {with_rank(a, rank).id(), with_rank(b, rank).id()}, a.dtype(), shape});
}

Value conv(Value x, Value weights, Value bias, const Window& window) {
  require_float32(weights);
  if (weights.rank() != x.rank() || x.rank() < 3 || window.groups < 1 || weights.size() == 0 ||
      x.dimension(1) % window.groups != 0 || weights.dimension(0) % window.groups != 0 ||
      weights.dimension(1) != x.dimension(1) / window.groups ||
      !std::ranges::equal(std::span(weights.shape()).subspan(2), window.kernel)) {
    throw InputError("weights {} do not fit input {} with kernel {} in {} groups",
                     to_string(weights.shape()), to_string(x.shape()), to_string(window.kernel),
                     window.groups);
  }
  std::vector<ValueId> inputs = {x.id(), weights.id()};
  if (bias) {
    require_float32(bias);
    inputs.push_back(reshape(bias, {weights.dimension(0)}).id());
  }
  return x.program().append({Op::kConv, std::move(inputs), x.dtype(),
                             windowed_shape(x, weights.dimension(0), window), window});
}

Value pool(Op op, Value x, const Window& window) {
  // The two commute, values and gradients alike, and this order rectifies fewer elements.
  if (op == Op::kMaxPool && x.op() == Op::kRelu) {
    return unary(Op::kRelu, pool(op, x.operand(0), window));
  }
  Shape shape = windowed_shape(x, x.dimension(1), window);
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    if (std::max(window.pads_begin[i], window.pads_end[i]) >= window.extent(i)) {
      throw InputError("the padding must be smaller than kernel {}", to_string(window.kernel));
    }
  }
  return x.program().append({op, {x.id()}, x.dtype(), std::move(shape), window});
}

Value window_gradient(Op op, Value forward, Value gradient) {
  const bool of_weights = op == Op::kConvWeightGradient;
  const Value other = forward.op() == Op::kConv ? forward.operand(of_weights ? 0 : 1) : forward;
  return forward.program().append({op,
                                   {gradient.id(), other.id()},
                                   forward.dtype(),
                                   forward.operand(of_weights ? 1 : 0).shape(),
                                   forward.instruction().attribute});
}

}  // namespace shoal
