#include "trainer/model/batch_probe.h"

#include <ranges>
#include <utility>

#include "trainer/autodiff/gradients.h"
#include "trainer/model/id_flow.h"

#include "worker/program/math.h"
#include "worker/runtime/trial.h"

namespace shoal {
namespace {

// Primes that are unlikely to divide a size written in the graph.
constexpr int64_t kSmallBatch = 37;
constexpr int64_t kLargeBatch = 41;

Trial with_rows(const Graph& graph, const std::vector<ModelInput>& inputs, int64_t rows) {
  std::vector<Shape> shapes;
  shapes.reserve(graph.inputs.size());
  for (const ValueInfo& input : graph.inputs) {
    Shape& shape =
        shapes.emplace_back(std::ranges::find(inputs, input.name, &ModelInput::name)->shape);
    shape.insert(shape.begin(), rows);
  }
  try {
    return {graph, shapes};
  } catch (const InputError& error) {
    throw InputError(
        "{} (with a batch of {} rows; if the model was exported for one batch size, export it "
        "with dynamic_axes)",
        error.what(), rows);
  }
}

// The values that a node's inputs are computed from.
std::set<std::string> sources_of(const Graph& graph, const Node& reader) {
  std::set<std::string> sources(reader.inputs.begin(), reader.inputs.end());
  sources.erase("");
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::any_of(node.outputs, [&](const auto& it) { return sources.contains(it); })) {
      sources.insert(node.inputs.begin(), node.inputs.end());
    }
  }
  return sources;
}

}  // namespace

Graph with_free_batch_size(Graph graph) {
  std::set<int64_t> fixed;
  for (ValueInfo& input : graph.inputs) {
    if (!input.dimensions || input.dimensions->empty()) {
      throw InputError("{}: input '{}' has shape {}, but needs a first dimension for the batch",
                       graph.source, input.name, describe_shape(input));
    }
    Dimension& first = input.dimensions->front();
    if (first.size >= 0) fixed.insert(std::exchange(first, {.symbol = "batch"}).size);
  }
  for (ValueInfo& output : graph.outputs) {
    if (output.dimensions && !output.dimensions->empty() &&
        fixed.contains(output.dimensions->front().size)) {
      output.dimensions->front() = {.symbol = "batch"};
    }
  }
  return graph;
}

std::vector<ModelInput> model_inputs(const Graph& graph) {
  std::vector<ModelInput> inputs;
  for (const ValueInfo& info : graph.inputs) {
    ModelInput& input = inputs.emplace_back(ModelInput{info.name, info.dtype});
    for (const Dimension& dimension : std::span(*info.dimensions).subspan(1)) {
      input.shape.push_back(dimension.size);
    }
    for (const std::string& table : trace_ids(graph, info.name, false).tables) {
      const int64_t rows = graph.find_initializer(table)->data->row_count();
      input.table_rows = std::min(rows, input.table_rows.value_or(rows));
    }
  }
  return inputs;
}

BatchProbe probe_batch(const Graph& graph, const std::vector<ModelInput>& inputs) {
  const Trial small = with_rows(graph, inputs, kSmallBatch);
  const Trial large = with_rows(graph, inputs, kLargeBatch);
  const TwoLowerings both{small.scope, large.scope};
  BatchProbe probe{.mixing = find_row_mixing(graph, both)};
  for (const auto& [name, value] : small.scope) {
    const Axes axes = both.growing_axes(name);
    if (!axes.empty()) probe.axes[name] = {axes[0], value.shape()[axes[0]] / kSmallBatch};
  }
  Value all;
  for (const std::string& name : graph.output_names()) {
    const Value output = small.scope.at(name);
    probe.outputs[name].is_scalar = output.size() == 1;
    if (both.growing_axes(name) == Axes{0} && output.shape()[0] == kSmallBatch) {
      probe.outputs[name].row = Shape(output.shape().begin() + 1, output.shape().end());
    }
    const Value sum = sum_all(cast(output, DType::kFloat32));
    all = all ? all + sum : sum;
  }

  std::vector<Value> weights;
  weights.reserve(graph.initializers.size());
  for (const Initializer& weight : graph.initializers)
    weights.push_back(small.scope.at(weight.name));
  const std::vector<Value> found = gradients(all, scalar_like(all, 1), weights);
  // Other data, or other weights, may take a branch that the trial did not.
  std::set<std::string> in_branches;
  for (const Node& node : graph.nodes) {
    if (node.captured > 0) in_branches.merge(sources_of(graph, node));
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] || in_branches.contains(graph.initializers[i].name))
      probe.reached.insert(graph.initializers[i].name);
  }
  return probe;
}

}  // namespace shoal
