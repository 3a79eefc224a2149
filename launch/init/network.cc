#include "launch/init/network.h"

#include <fmt/format.h>

#include <numbers>

#include "common/normal_draws.h"
#include "common/random.h"
#include "worker/graph/passes.h"

namespace shoal::init {
namespace {

constexpr int64_t kOpset = 17;

ValueInfo batched(const std::string& name, DType dtype, const Shape& row_shape) {
  std::vector<Dimension> dimensions = dimensions_of(row_shape);
  dimensions.insert(dimensions.begin(), {.symbol = "batch"});
  return {name, dtype, std::move(dimensions)};
}

}  // namespace

Network::Network(uint64_t seed) : seed_(seed), graph_{.source = "the new model", .opset = kOpset} {}

void Network::input(const std::string& name, DType dtype, const Shape& row_shape) {
  graph_.inputs.push_back(batched(name, dtype, row_shape));
}

void Network::output(const std::string& name, const std::string& op, const Matrix& value) {
  graph_.nodes.push_back({op, name, {value.name}, {name}});
  graph_.outputs.push_back(batched(name, DType::kFloat32, {value.width}));
}

std::string Network::op(const std::string& type, std::vector<std::string> inputs,
                        Attributes attributes) {
  std::string name = fmt::format("/{}_{}", type, graph_.nodes.size());
  graph_.nodes.push_back({type, name, std::move(inputs), {name}, std::move(attributes)});
  return name;
}

std::string Network::constant(const Tensor& tensor) {
  return op("Constant", {}, {{"value", in_memory(tensor)}});
}

std::string Network::weight(const std::string& name, const Shape& shape, double deviation,
                            double mean) {
  const Tensor values(DType::kFloat32, shape);
  draw_normal(random_bits(seed_, graph_.initializers.size()), static_cast<float>(mean),
              static_cast<float>(deviation), values.values<float>());
  graph_.initializers.push_back({name, in_memory(values), InitializerMark::kParameter});
  return name;
}

std::string Network::sum(const std::string& value, int64_t axis, bool keeps_axis) {
  return op("ReduceSum", {value, integers({axis})}, {{"keepdims", int64_t{keeps_axis ? 1 : 0}}});
}

std::string Network::add(const std::vector<std::string>& terms) {
  std::string total;
  for (const std::string& term : terms) {
    if (!term.empty()) total = total.empty() ? term : op("Add", {total, term});
  }
  return total;
}

Matrix Network::concatenate(const std::vector<Matrix>& parts) {
  std::vector<std::string> names;
  int64_t width = 0;
  for (const Matrix& part : parts) {
    if (part) names.push_back(part.name);
    width += part.width;
  }
  if (names.size() < 2) return {names.empty() ? "" : names[0], width};
  return {op("Concat", names, {{"axis", int64_t{1}}}), width};
}

std::string Network::layer_weight(const std::string& name, const Matrix& input, int64_t width,
                                  double gain) {
  return weight(name + ".weight", {width, input.width},
                gain / std::sqrt(static_cast<double>(input.width)));
}

Matrix Network::linear(const std::string& name, const Matrix& input, int64_t width, double gain) {
  return {
      op("Gemm",
         {input.name, layer_weight(name, input, width, gain), weight(name + ".bias", {width}, 0)},
         {{"transB", int64_t{1}}}),
      width};
}

Matrix Network::linear_without_bias(const std::string& name, const Matrix& input, int64_t width,
                                    double gain) {
  return {
      op("Gemm", {input.name, layer_weight(name, input, width, gain)}, {{"transB", int64_t{1}}}),
      width};
}

Matrix Network::perceptron(const std::string& name, Matrix input,
                           const std::vector<int64_t>& widths) {
  for (size_t i = 0; i < widths.size(); ++i) {
    input = linear(fmt::format("{}.{}", name, i), input, widths[i], std::numbers::sqrt2);
    input.name = op("Relu", {input.name});
  }
  return input;
}

Graph Network::finish() {
  drop_unread_nodes(graph_);
  verify(graph_);
  return std::move(graph_);
}

}  // namespace shoal::init
