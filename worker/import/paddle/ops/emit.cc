#include "worker/import/paddle/ops/emit.h"

#include <numeric>

namespace shoal::paddle {
namespace {

// No tensor of a real model has more, and a few ops could otherwise double them again and again.
constexpr int64_t kMaxDimensions = 64;

Wire with_rank_of(Wire result, const Wire& shape) {
  if (!result.dimensions && shape.dimensions && shape.rank() == 1 && shape.size(0) >= 0 &&
      shape.size(0) <= kMaxDimensions) {
    result.dimensions.emplace(shape.size(0));
  }
  return result;
}

}  // namespace

Wire scalar_like(GraphBuilder& graph, const Wire& like, double value) {
  return graph.scalar(like.dtype, value);
}

Wire with_scalar(GraphBuilder& graph, const std::string& type, const Wire& x, double value) {
  return graph.op(type, {x, scalar_like(graph, x, value)});
}

Wire clamp(GraphBuilder& graph, const Wire& x, double low, double high) {
  return graph.op("Clip", {x, scalar_like(graph, x, low), scalar_like(graph, x, high)});
}

Wire hard_swish(GraphBuilder& graph, const Wire& x, double offset, double top, double scale) {
  if (offset == 3 && top == 6 && scale == 6) return graph.op("HardSwish", {x});
  const Wire gate = clamp(graph, with_scalar(graph, "Add", x, offset), 0, top);
  return with_scalar(graph, "Div", graph.op("Mul", {x, gate}), scale);
}

Wire spread(GraphBuilder& graph, const Wire& x, const Wire& shape) {
  Wire result = with_rank_of(graph.op("Expand", {x, shape}), shape);
  if (result.dimensions && x.dimensions && result.rank() < x.rank())
    result.dimensions.emplace(x.rank());
  return result;
}

Wire filled(GraphBuilder& graph, const Wire& shape, DType dtype, double value) {
  return spread(graph, graph.scalar(dtype, value), shape);
}

Wire reshape(GraphBuilder& graph, const Wire& x, const Shape& shape) {
  return graph.op("Reshape", {x, graph.integers(shape)});
}

Wire reshape(GraphBuilder& graph, const Wire& x, const Wire& shape) {
  return with_rank_of(graph.op("Reshape", {x, shape}, {{"allowzero", int64_t{1}}}), shape);
}

Wire unsqueeze(GraphBuilder& graph, const Wire& x, const Shape& axes) {
  if (axes.empty()) return x;
  if (std::ssize(axes) + (x.dimensions ? x.rank() : 0) > kMaxDimensions) {
    throw InputError("it passes the limit of {} dimensions", kMaxDimensions);
  }
  return graph.op("Unsqueeze", {x, graph.integers(axes)});
}

Wire squeeze(GraphBuilder& graph, const Wire& x, const Shape& axes) {
  return axes.empty() ? x : graph.op("Squeeze", {x, graph.integers(axes)});
}

Wire transpose(GraphBuilder& graph, const Wire& x, const Shape& order) {
  if (order == axes_between(0, std::ssize(order))) return x;
  return graph.op("Transpose", {x}, {{"perm", order}});
}

Wire move_axis(GraphBuilder& graph, const Wire& x, int64_t from, int64_t to) {
  Shape order = axes_between(0, x.rank());
  order.erase(order.begin() + normalize_axis(from, x.rank()));
  order.insert(order.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return transpose(graph, x, order);
}

Wire concat(GraphBuilder& graph, const Wires& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : graph.op("Concat", parts, {{"axis", axis}});
}

Wires equal_parts(GraphBuilder& graph, const Wire& x, int64_t axis, int64_t count) {
  return graph.op("Split", {x}, {{"axis", axis}, {"num_outputs", count}}, count);
}

Wire slice(GraphBuilder& graph, const Wire& x, int64_t axis, int64_t begin, int64_t end) {
  return graph.op("Slice",
                  {x, graph.integers({begin}), graph.integers({end}), graph.integers({axis})});
}

Wire pick(GraphBuilder& graph, const Wire& x, int64_t index, int64_t axis) {
  return squeeze(
      graph,
      slice(graph, x, axis, index, index == -1 || index == INT64_MAX ? INT64_MAX : index + 1),
      {axis});
}

Wire reduce(GraphBuilder& graph, const std::string& type, const Wire& x, const Shape& axes,
            bool keeps_dimensions) {
  if (axes.empty()) return x;
  return graph.op(type, {x, graph.integers(axes)}, {{"keepdims", int64_t{keeps_dimensions}}});
}

Wire as_scalar(GraphBuilder& graph, const Wire& x) {
  return x.dimensions && x.rank() == 0 ? x : reshape(graph, x, Shape{});
}

Wire as_matrix(GraphBuilder& graph, const Wire& x, int64_t axis) {
  return x.dimensions && x.rank() == 2 && axis == 1 ? x
                                                    : graph.op("Flatten", {x}, {{"axis", axis}});
}

Wire regroup(GraphBuilder& graph, const Wire& x, int64_t begin, int64_t end, const Wire& middle) {
  if (begin < 0 || begin > end || end > x.rank()) {
    throw InputError("a tensor of {} dimensions has no axes {} to {}", x.rank(), begin, end);
  }
  Wires parts = {middle};
  if (begin > 0) parts.insert(parts.begin(), sizes(graph, x, 0, begin));
  if (end < x.rank()) parts.push_back(sizes(graph, x, end));
  Wire result = reshape(graph, x, concat(graph, parts));
  if (!result.dimensions || result.rank() < begin + x.rank() - end) return result;
  // Inference loses all sizes once one of them is unknown.
  std::copy_n(x.dimensions->begin(), begin, result.dimensions->begin());
  std::copy_backward(x.dimensions->begin() + end, x.dimensions->end(), result.dimensions->end());
  if (middle.content && middle.content->size() + x.rank() - (end - begin) == result.rank()) {
    std::ranges::copy(dimensions_of(middle.content->to_vector<int64_t>()),
                      result.dimensions->begin() + begin);
  }
  return result;
}

Wire along_axis(GraphBuilder& graph, const Wire& vector, int64_t axis, int64_t rank) {
  Shape shape(rank - normalize_axis(axis, rank), 1);
  shape[0] = -1;
  return reshape(graph, vector, shape);
}

Wire sizes(GraphBuilder& graph, const Wire& x, int64_t begin, int64_t end) {
  if (!x.dimensions && begin == 0 && end == INT64_MAX) return graph.op("Shape", {x});
  end = std::min(end, x.rank());
  Shape known = axes_between(begin, end);
  for (int64_t& axis : known) axis = x.size(axis);
  if (std::ranges::count(known, -1) == 0) return graph.integers(known);
  return graph.op("Shape", {x}, {{"start", begin}, {"end", end}});
}

Wire size_along(GraphBuilder& graph, const Wire& x, int64_t axis) {
  return sizes(graph, x, normalize_axis(axis, x.rank()), normalize_axis(axis, x.rank()) + 1);
}

Wire count_to(GraphBuilder& graph, const Wire& count) {
  const Wire end = as_scalar(graph, count);
  Wire numbers = graph.op("Range", {scalar_like(graph, end, 0), end, scalar_like(graph, end, 1)});
  if (!numbers.dimensions) numbers.dimensions.emplace(1);
  return numbers;
}

Shape axes_between(int64_t begin, int64_t end) {
  if (begin < 0) throw InputError("axis {} is out of range", begin);
  Shape axes(end > begin ? checked_count(end - begin, "axes") : 0);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape known_integers(const Wire& wire, std::string_view what) {
  if (!wire.content) throw InputError("{} must be a constant", what);
  return wire.content->to_vector<int64_t>();
}

float narrow_setting(const Call& call, std::string_view name, double fallback) {
  return Tensor::scalar(call.number(name, fallback)).to_vector<float>()[0];
}

Wire plus_bias(const Call& call, const Wire& x) {
  if (!call.has("Bias")) return x;
  const Wire bias = call.in("Bias");
  return call.graph.op("Add", {x, bias.rank() == 1 ? bias : reshape(call.graph, bias, Shape{-1})});
}

bool has_channels_last(const Call& call) {
  const std::string layout =
      call.text(call.has_attribute("data_layout") ? "data_layout" : "data_format", "");
  return layout.size() > 2 && layout.ends_with('C');
}

Wire channels_second(const Call& call, const Wire& x) {
  return has_channels_last(call) ? move_axis(call.graph, x, -1, 1) : x;
}

Wire in_own_layout(const Call& call, const Wire& x) {
  return has_channels_last(call) ? move_axis(call.graph, x, 1, -1) : x;
}

bool is_real(const Wire& x) { return is_floating(x.dtype) || is_half(x.dtype); }

int64_t checked_count(int64_t count, std::string_view what) {
  constexpr int64_t kMaxCount = 1 << 16;
  if (count < 0 || count > kMaxCount) {
    throw InputError("the number of {} is {}, but must be from 0 to {}", what, count, kMaxCount);
  }
  return count;
}

}  // namespace shoal::paddle
