#include "trainer/step/step_runner.h"

#include "trainer/autodiff/gradients.h"
#include "worker/program/math.h"

namespace shoal {
namespace {

void* with_room_for(Tensor& buffer, const Shape& shape) {
  if (buffer.size() < element_count(shape)) buffer = Tensor(DType::kFloat32, shape);
  return buffer.bytes().data();
}

}  // namespace

StepRunner::StepRunner(const TrainingModel& model, const Dataset& dataset, Mode mode,
                       Context context, KeptParameters kept)
    : model_(model),
      dataset_(dataset),
      mode_(mode),
      context_(std::move(context)),
      kept_(std::move(kept)),
      graph_(mode == Mode::kTraining ? model.training : model.evaluation),
      values_(model.parameters.size()),
      gradients_(model.parameters.size()),
      scores_(model.objective.losses.size()) {
  // Frozen weights are read once and shared by all plans.
  for (Initializer& initializer : graph_.initializers) {
    if (std::ranges::count(model.parameters, initializer.name, &ParameterPlan::name) == 0) {
      initializer.data = in_memory(initializer.data->load());
    }
  }
}

Shape StepRunner::buffer_shape(size_t parameter, const PreparedBatch& group) const {
  Shape shape = model_.parameters[parameter].data->shape();
  if (!model_.parameters[parameter].is_table()) return shape;
  shape[0] = 0;
  for (const Lookup& lookup : model_.lookups) {
    if (lookup.parameter == static_cast<int>(parameter)) {
      shape[0] += group.batch.inputs.at(lookup.positions).size();
    }
  }
  return shape;
}

std::vector<ps::Read> StepRunner::reads(const PreparedBatch& group, bool with_dense) {
  if (with_dense) ++dense_version_;
  std::vector<ps::Read> reads;
  reads.reserve(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    if (kept_.has(i) || (!with_dense && !model_.parameters[i].is_table())) continue;
    with_room_for(values_[i], buffer_shape(i, group));
    reads.push_back(
        {static_cast<int>(i), group.keys[i],
         values_[i].values<float>().first(value_count(model_.configs[i], group.keys[i]))});
  }
  return reads;
}

std::vector<ps::Gradient> StepRunner::gradients(const PreparedBatch& group) const {
  std::vector<ps::Gradient> gradients;
  gradients.reserve(gradients_.size());
  for (size_t i = 0; i < gradients_.size(); ++i) {
    if (kept_.has(i)) continue;
    gradients.push_back(
        {static_cast<int>(i), group.keys[i],
         gradients_[i].values<const float>().first(value_count(model_.configs[i], group.keys[i]))});
  }
  return gradients;
}

std::vector<Value> StepRunner::loss_sums(const Scope& scope, std::span<const Value> labels,
                                         Value row_weight, int64_t rows) const {
  std::vector<Value> sums;
  for (const LossPlan& plan : model_.objective.losses) {
    Value& sum = sums.emplace_back(total_loss(plan, scope.at(plan.output), labels, rows));
    // That took the graph's loss for a mean. A term that is a sum counts in full for the batch.
    for (const auto& [name, sign] : model_.probe.mixing.summed_terms.at(plan.output)) {
      sum = sum + sum_all(scope.at(name)) * (1 / row_weight - static_cast<double>(rows)) * sign;
    }
  }
  return sums;
}

// `run` passes the inputs and outputs in the order that they have here.
StepRunner::Plan StepRunner::make_plan(const PreparedBatch& group,
                                       const std::vector<const void*>& inputs) const {
  const Batch& batch = group.batch;
  Program program;
  Scope scope;
  for (const auto& [name, tensor] : batch.inputs) {
    scope[name] = program.input(tensor.dtype(), tensor.shape());
  }
  std::vector<Value> parameters;
  for (size_t i = 0; i < model_.parameters.size(); ++i) {
    parameters.push_back(program.input(DType::kFloat32, buffer_shape(i, group)));
    scope[model_.parameters[i].name] = parameters.back();
  }
  std::vector<Value> labels;
  labels.reserve(batch.labels.size());
  for (const Tensor& label : batch.labels)
    labels.push_back(program.input(label.dtype(), label.shape()));
  const Value row_weight = program.input(DType::kFloat32, {});
  TrainingContext training{.random_key = program.input(DType::kInt64, {}),
                           .first_row = program.input(DType::kInt64, {})};
  std::vector<const void*> on_host = inputs;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (kept_.is_on_device && kept_.has(i)) on_host[batch.inputs.size() + i] = nullptr;
  }
  lower(graph_, program, scope,
        {Tracer(std::move(on_host), context_.threads), model_.probe.axes,
         mode_ == Mode::kTraining ? &training : nullptr});

  const std::vector<LossPlan>& losses = model_.objective.losses;
  const std::vector<Value> sums = loss_sums(scope, labels, row_weight, batch.rows());
  Value loss;
  for (size_t i = 0; i < losses.size(); ++i) {
    const Value term = losses[i].weight == 1 ? sums[i] : sums[i] * losses[i].weight;
    loss = loss ? loss + term : term;
  }
  if (mode_ == Mode::kEvaluation) {
    std::vector<Value> outputs = {loss};
    std::vector<Shape> shapes;
    for (size_t i = 0; i < losses.size(); ++i) {
      outputs.insert(outputs.end(), {sums[i], scope.at(losses[i].output)});
      shapes.push_back(outputs.back().shape());
    }
    return {{program, context_.threads},
            compile(program, outputs, context_, wire(program, group)),
            shapes};
  }
  std::vector<Value> outputs = shoal::gradients(loss, row_weight, parameters);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ParameterPlan& plan = model_.parameters[i];
    if (plan.role == TensorRole::kStatistic) {
      const Value updated = training.statistics.try_emplace(plan.name, parameters[i]).first->second;
      outputs[i] = updated * (row_weight * static_cast<double>(batch.rows()));
    } else if (!outputs[i]) {
      outputs[i] = filled(loss, parameters[i].shape(), 0);
    }
  }
  outputs.insert(outputs.begin(), loss);
  return {{program, context_.threads}, compile(program, outputs, context_, wire(program, group))};
}

Wiring StepRunner::wire(const Program& program, const PreparedBatch& group) const {
  Wiring wiring;
  if (kept_.is_on_device) {
    wiring.inputs.resize(program.inputs().size());
    std::ranges::copy(kept_.values, wiring.inputs.begin() + std::ssize(group.batch.inputs));
  }
  if (mode_ == Mode::kEvaluation) return wiring;
  // The loss comes before the gradients.
  if (kept_.is_on_device) {
    wiring.outputs.resize(1 + kept_.gradients.size());
    std::ranges::copy(kept_.gradients, wiring.outputs.begin() + 1);
  }
  wiring.milestones = kept_.buckets;
  for (std::vector<size_t>& outputs : wiring.milestones) {
    for (size_t& output : outputs) ++output;
  }
  wiring.on_milestone = kept_.on_bucket;
  return wiring;
}

std::vector<const void*> StepRunner::inputs_of(const PreparedBatch& group, const float& row_weight,
                                               const SlicePlace& place) const {
  std::vector<const void*> inputs;
  inputs.reserve(group.batch.inputs.size() + values_.size() + group.batch.labels.size() + 3);
  for (const auto& [name, tensor] : group.batch.inputs) inputs.push_back(tensor.bytes().data());
  for (size_t i = 0; i < values_.size(); ++i) {
    inputs.push_back(kept_.has(i) ? static_cast<void*>(kept_.values[i])
                                  : values_[i].bytes().data());
  }
  for (const Tensor& label : group.batch.labels) inputs.push_back(label.bytes().data());
  inputs.insert(inputs.end(), {&row_weight, &place.random_key, &place.first_row});
  return inputs;
}

size_t StepRunner::working_bytes(const PreparedBatch& group) const {
  return make_plan(group, inputs_of(group, 1, {})).executable->working_bytes();
}

double StepRunner::run(const PreparedBatch& group, const SlicePlace& place) {
  const float row_weight = 1.0F / static_cast<float>(place.batch_rows);
  const std::vector<const void*> inputs = inputs_of(group, row_weight, place);
  Plan& plan = plans_.get(
      group.batch.rows(), [&](Plan& it) { return it.check.passes(inputs); },
      [&] { return make_plan(group, inputs); });
  float loss = 0;
  std::vector<void*> outputs = {&loss};
  if (mode_ == Mode::kEvaluation) {
    for (size_t i = 0; i < scores_.size(); ++i) {
      ScoredOutput& score = scores_[i];
      score.predictions = Tensor(DType::kFloat32, plan.predictions[i]);
      outputs.insert(outputs.end(), {&score.loss_sum, score.predictions.bytes().data()});
    }
  } else {
    for (size_t i = 0; i < gradients_.size(); ++i) {
      outputs.push_back(kept_.has(i) ? kept_.gradients[i]
                                     : with_room_for(gradients_[i], buffer_shape(i, group)));
    }
  }
  std::vector<size_t> input_bytes(inputs.size(), SIZE_MAX);
  std::vector<size_t> output_bytes(outputs.size(), SIZE_MAX);
  const bool has_dense = std::exchange(plan.dense_version, dense_version_) == dense_version_;
  for (size_t i = 0; i < values_.size(); ++i) {
    const size_t bytes = value_count(model_.configs[i], group.keys[i]) * sizeof(float);
    const bool is_there = has_dense && !model_.parameters[i].is_table();
    input_bytes[group.batch.inputs.size() + i] = is_there ? 0 : bytes;
    if (mode_ == Mode::kTraining) output_bytes[1 + i] = bytes;
  }
  try {
    plan.executable->run_within({input_bytes, output_bytes}, inputs, outputs);
  } catch (const IndexError& error) {
    throw locate_in(dataset_, group.batch, error);
  }
  return loss;
}

}  // namespace shoal
