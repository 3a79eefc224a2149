#include <charconv>
#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

Wire requested_shape(const Call& call) {
  if (!call.has("Input")) return call.list("shape", {"ShapeTensor", "ShapeTensorList"});
  // The ops named *_batch_size_like take one size from their operand.
  GraphBuilder& graph = call.graph;
  const Shape shape = call.integers("shape");
  const auto place =
      shape.begin() + normalize_axis(call.integer("output_dim_idx", 0), std::ssize(shape));
  return concat(graph, {graph.integers({shape.begin(), place}),
                        size_along(graph, call.in("Input"), call.integer("input_dim_idx", 0)),
                        graph.integers({place + 1, shape.end()})});
}

// The text keeps digits that the float attribute loses.
Wire fill_value(const Call& call, DType dtype) {
  const std::string text = call.text("str_value", "");
  if (text.empty() || call.has("ValueTensor"))
    return call.scalar(dtype, "value", {"ValueTensor"}, 0);
  const char* end = text.data() + text.size();
  int64_t integer = 0;
  double real = 0;
  if (const auto parsed = std::from_chars(text.data(), end, integer);
      parsed.ec == std::errc() && parsed.ptr == end) {
    return call.graph.constant(Tensor::scalar(integer).cast(dtype));
  }
  const bool is_number = std::from_chars(text.data(), end, real).ec == std::errc();
  return call.graph.scalar(dtype, is_number ? real : call.number("value"));
}

Wire counted_range(const Call& call) {
  GraphBuilder& graph = call.graph;
  const DType dtype = call.dtype("dtype", call.in("Start").dtype);
  Wire numbers = graph.op("Range", {call.scalar(dtype, "Start"), call.scalar(dtype, "End"),
                                    call.scalar(dtype, "Step")});
  if (!numbers.dimensions) numbers.dimensions.emplace(1);
  return numbers;
}

Wire evenly_spaced(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire start = call.scalar(DType::kFloat64, "Start");
  const Wire count = call.scalar(DType::kFloat64, "Num");
  const Wire gaps = with_scalar(graph, "Max", with_scalar(graph, "Sub", count, 1), 1);
  const Wire span = graph.op("Sub", {call.scalar(DType::kFloat64, "Stop"), start});
  const Wire offsets = graph.op("Div", {graph.op("Mul", {count_to(graph, count), span}), gaps});
  return graph.cast(graph.op("Add", {start, offsets}), call.dtype("dtype", DType::kFloat32));
}

Wire identity_matrix(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire rows = call.scalar(DType::kInt64, "num_rows");
  const Wire given = call.scalar(DType::kInt64, "num_columns", {}, -1);
  const Wire columns = graph.op("Where", {with_scalar(graph, "Less", given, 0), rows, given});
  return graph.cast(
      graph.op("Equal", {unsqueeze(graph, count_to(graph, rows), {1}), count_to(graph, columns)}),
      call.dtype("dtype", DType::kFloat32));
}

Wire one_hot(const Call& call) {
  GraphBuilder& graph = call.graph;
  // In the first version the ids have a last axis of 1 already.
  const Wire ids = unsqueeze(graph, graph.cast(call.in("X"), DType::kInt64),
                             call.op.type == "one_hot" ? Shape{} : Shape{-1});
  const Wire classes = count_to(graph, call.scalar(DType::kInt64, "depth", {"depth_tensor"}));
  return graph.cast(graph.op("Equal", {ids, classes}), call.dtype("dtype", DType::kFloat32));
}

Wire random_numbers(const Call& call, const std::string& op, const Wire& origin,
                    const Wire& scale) {
  GraphBuilder& graph = call.graph;
  const Wire drawn = graph.op(op, {filled(graph, requested_shape(call), DType::kFloat32, 0)});
  return graph.cast(graph.op("Add", {graph.op("Mul", {drawn, scale}), origin}),
                    call.dtype("dtype", DType::kFloat32));
}

}  // namespace

Tensor listed_values(const Call& call, DType dtype) {
  for (const char* name : {"values", "fp32_values", "fp64_values", "fp16_values", "int32_values",
                           "int64_values", "bool_values"}) {
    const Tensor values = dtype == DType::kInt64
                              ? Tensor::vector(call.integers(name, Shape{}))
                              : Tensor::vector(call.numbers(name, std::vector<double>{}));
    if (values.size() > 0) return values.cast(dtype);
  }
  return Tensor::zeros(dtype, {0});
}

void add_creation_rules(Rules& rules) {
  add_function(rules, "fill_constant fill_constant_batch_size_like", [](Call& call) {
    return spread(call.graph, fill_value(call, call.dtype("dtype", DType::kFloat32)),
                  requested_shape(call));
  });
  add_function(rules, "fill_any_like fill_zeros_like", [](Call& call) {
    const Wire x = call.in("X");
    Wire result =
        spread(call.graph, fill_value(call, call.dtype("dtype", x.dtype)), sizes(call.graph, x));
    result.dimensions = x.dimensions;
    return result;
  });
  add_function(rules, "empty", [](Call& call) {
    return filled(call.graph, requested_shape(call), call.dtype("dtype", DType::kFloat32), 0);
  });
  add_function(rules, "assign_value", [](Call& call) {
    const Tensor values = listed_values(call, call.dtype("dtype"));
    const Shape shape = call.integers("shape", values.shape());
    if (element_count(shape) != values.size())
      throw InputError("{} values do not fill {}", values.size(), to_string(shape));
    return call.graph.constant(values.reshaped(shape));
  });
  add_function(rules, "range", counted_range);
  add_function(rules, "linspace", evenly_spaced);
  add_function(rules, "eye", identity_matrix);
  add_function(rules, "one_hot one_hot_v2", one_hot);
  add_function(rules, "uniform_random uniform_random_batch_size_like", [](Call& call) {
    const Wire low = call.scalar(DType::kFloat32, "min", {}, -1);
    return random_numbers(call, "RandomUniformLike", low,
                          call.graph.op("Sub", {call.scalar(DType::kFloat32, "max", {}, 1), low}));
  });
  add_function(rules, "gaussian_random gaussian_random_batch_size_like", [](Call& call) {
    return random_numbers(call, "RandomNormalLike", call.scalar(DType::kFloat32, "mean", {}, 0),
                          call.scalar(DType::kFloat32, "std", {}, 1));
  });
}

}  // namespace shoal::paddle
