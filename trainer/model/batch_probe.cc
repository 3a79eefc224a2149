#include "trainer/model/batch_probe.h"

#include <utility>

#include "trainer/autodiff/gradients.h"
#include "trainer/model/id_flow.h"
#include "worker/graph/passes.h"
#include "worker/program/math.h"
#include "worker/runtime/context.h"

namespace shoal {
namespace {

// Primes that are unlikely to divide a size written in the graph.
constexpr int64_t kSmallBatch = 37;
constexpr int64_t kLargeBatch = 41;

struct Lowered {
  Lowered(const Graph& graph, const std::vector<ModelInput>& inputs, int64_t rows) {
    for (const ModelInput& input : inputs) {
      Shape shape = input.shape;
      shape.insert(shape.begin(), rows);
      scope[input.name] = program.input(input.dtype, std::move(shape));
    }
    try {
      lower(graph, program, scope, {.evaluate = evaluate_constant});
    } catch (const InputError& error) {
      throw InputError(
          "{} (with a batch of {} rows; if the model was exported for one batch size, export it "
          "with dynamic_axes)",
          error.what(), rows);
    }
  }

  Program program;
  Scope scope;
};

std::vector<BatchAxis> growing_axes(const Shape& small, const Shape& large) {
  std::vector<BatchAxis> axes;
  for (int64_t i = 0; i < std::min(std::ssize(small), std::ssize(large)); ++i) {
    if (small[i] != large[i]) axes.push_back({i, small[i] / kSmallBatch});
  }
  return axes;
}

std::optional<std::string> find_mixing(const Graph& graph, const Lowered& small,
                                       const BatchAxes& axes) {
  // Values that depend on the rows and have no batch axis, such as a mean over the batch. A loss
  // may end in one; what matters is whether it is used further.
  std::set<std::string> summaries;
  const auto is_summary = [&](const std::string& name) { return summaries.contains(name); };
  const auto has_rows = [&](const std::string& name) { return axes.contains(name); };
  for (const Node& node : graph.nodes) {
    const std::string& output = node.outputs[0];
    if (output.empty() || small.scope.at(output).instruction().is_constant) continue;
    const Value result = small.scope.at(output);
    const bool reads_summary = std::ranges::any_of(node.inputs, is_summary);
    const bool pairs_rows = has_rows(output) && node.op == "MatMul" &&
                            std::ranges::count(result.shape(), kSmallBatch) > 1;
    const bool normalizes_over_rows =
        is_training_batch_norm(node) ||
        (node.op.ends_with("Softmax") && has_rows(output) &&
         axes.at(output).axis == result.axis(node.get<int64_t>("axis", -1)));
    if (pairs_rows || normalizes_over_rows || (reads_summary && has_rows(output)) ||
        (node.op == "Div" && is_summary(node.inputs.back()))) {
      return node.describe();
    }
    if (!has_rows(output) && (reads_summary || std::ranges::any_of(node.inputs, has_rows))) {
      summaries.insert(output);
    }
  }
  return std::nullopt;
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
  const Lowered small(graph, inputs, kSmallBatch);
  const Lowered large(graph, inputs, kLargeBatch);
  BatchProbe probe;
  for (const auto& [name, value] : small.scope) {
    const std::vector<BatchAxis> axes = growing_axes(value.shape(), large.scope.at(name).shape());
    if (!axes.empty()) probe.axes[name] = axes[0];
  }
  const Value output = small.scope.at(graph.outputs[0].name);
  probe.output_is_scalar = output.size() == 1;
  if (output.rank() > 0 && output.shape()[0] == kSmallBatch &&
      growing_axes(output.shape(), large.scope.at(graph.outputs[0].name).shape()).size() == 1) {
    probe.output_row = Shape(output.shape().begin() + 1, output.shape().end());
  }
  probe.mixes_rows = find_mixing(graph, small, probe.axes);

  std::vector<Value> weights;
  weights.reserve(graph.initializers.size());
  for (const Initializer& weight : graph.initializers)
    weights.push_back(small.scope.at(weight.name));
  const std::vector<Value> found = gradients(output, scalar_like(output, 1), weights);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i]) probe.reached.insert(graph.initializers[i].name);
  }
  return probe;
}

}  // namespace shoal
