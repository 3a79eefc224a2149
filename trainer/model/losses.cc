#include "trainer/model/losses.h"

#include <fmt/ranges.h>

#include "worker/program/math.h"

namespace shoal {
namespace {

Value element_losses(Loss loss, Value output, Value labels) {
  if (loss == Loss::kCrossEntropy) {
    return -gather_elements(log_softmax(output, 1), unsqueeze(labels, 1), 1);
  }
  labels = reshape(labels, output.shape());
  if (loss == Loss::kBinaryCrossEntropy) return unary(Op::kSoftplus, output) - output * labels;
  const Value error = output - labels;
  if (loss == Loss::kMse) return error * error;
  const Value distance = unary(Op::kAbs, error);
  if (loss == Loss::kMae) return distance;
  return where(less(distance, scalar_like(distance, 1)), error * error * 0.5, distance - 0.5);
}

LabelType label_type(const LossConfig& config, const Graph& graph, const std::string& name,
                     const BatchProbe::Output& probed) {
  const ValueInfo& output = *std::ranges::find(graph.outputs, name, &ValueInfo::name);
  const auto fail = [&](std::string_view need) {
    return InputError("{}: output '{}' is {} {}, but {} needs {}", graph.source, name, output.dtype,
                      describe_shape(output), config.name.empty() ? "train.loss" : "its loss",
                      need);
  };
  const Loss loss = config.loss;
  if (output.dtype != DType::kFloat32) throw fail("float32");
  if (loss == Loss::kGraph && probed.row) return {};
  if (loss == Loss::kGraph && probed.is_scalar) {
    if (config.weight_column) throw fail("a loss for each row, as the rows have weights");
    return {};
  }
  if (!probed.row || element_count(*probed.row) == 0) {
    throw fail(
        "the batch as its first dimension, and as no other; an output that is itself the "
        "loss must be a scalar, with loss = \"graph\"");
  }
  if (loss != Loss::kCrossEntropy) {
    return {loss == Loss::kBinaryCrossEntropy ? LabelKind::kBinary : LabelKind::kReal,
            element_count(*probed.row)};
  }
  if (probed.row->size() != 1 || probed.row->front() < 2) {
    throw fail("[batch, classes] with at least two classes");
  }
  if (!config.classes.empty() && std::ssize(config.classes) != probed.row->front()) {
    throw fail(
        fmt::format("[batch, {}] for the classes that the job names", config.classes.size()));
  }
  return {.kind = LabelKind::kClass, .classes = probed.row->front()};
}

}  // namespace

std::vector<std::string> loss_outputs(const Graph& graph, const std::vector<LossConfig>& losses) {
  const std::vector<std::string> names = graph.output_names();
  std::vector<std::string> outputs;
  outputs.reserve(losses.size());
  for (const LossConfig& loss : losses) {
    if (loss.output.empty() ? names.size() > 1 : std::ranges::count(names, loss.output) == 0) {
      throw InputError("{} has the outputs {}: set {} to the one that the loss reads{}",
                       graph.source, fmt::join(names, ", "),
                       loss.name.empty() ? "model.output" : "`output` in train.losses",
                       loss.output.empty() ? "" : fmt::format(", not '{}'", loss.output));
    }
    outputs.push_back(loss.output.empty() ? names[0] : loss.output);
  }
  return outputs;
}

Objective plan_objective(const Graph& graph, const std::vector<LossConfig>& losses,
                         const BatchProbe& probe) {
  const std::vector<std::string> outputs = loss_outputs(graph, losses);
  Objective objective;
  const auto need = [&](LabelSpec label) {
    objective.labels.push_back(std::move(label));
    return objective.labels.size() - 1;
  };
  for (size_t i = 0; i < losses.size(); ++i) {
    const LossConfig& config = losses[i];
    const LabelType type = label_type(config, graph, outputs[i], probe.outputs.at(outputs[i]));
    LossPlan& plan = objective.losses.emplace_back(
        LossPlan{config.name, outputs[i], config.loss, config.weight});
    if (config.label) plan.label = need({type, {*config.label}, config.positive, config.classes});
    if (config.weight_column)
      plan.row_weights = need({{LabelKind::kWeight}, {*config.weight_column}});
  }
  return objective;
}

Value total_loss(const LossPlan& plan, Value output, std::span<const Value> labels, int64_t rows) {
  Value losses = plan.label ? element_losses(plan.loss, output, labels[*plan.label]) : output;
  if (plan.row_weights) {
    losses = reshape(losses, {rows, losses.size() / rows}) * labels[*plan.row_weights];
  }
  return sum_all(losses) * (static_cast<double>(rows) / static_cast<double>(losses.size()));
}

}  // namespace shoal
