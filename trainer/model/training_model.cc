#include "trainer/model/training_model.h"

#include <fmt/ranges.h>

#include "trainer/model/id_flow.h"
#include "worker/graph/passes.h"

namespace shoal {
namespace {

std::set<std::string> hashed_inputs(const DataConfig& data) {
  std::set<std::string> names;
  for (const auto& [name, spec] : data.inputs) {
    if (spec.transform == Transform::kHash) names.insert(name);
  }
  return names;
}

void freeze_unreached(std::vector<ParameterPlan>& tensors, const Graph& graph,
                      const BatchProbe& probe) {
  for (ParameterPlan& plan : tensors) {
    const bool is_used = graph.find_initializer(plan.name) != nullptr;
    // A dynamic table's rows exist only on the servers, so it stays there even if it never learns.
    if (plan.role == TensorRole::kFrozen || plan.role == TensorRole::kDynamicTable) continue;
    if (!is_used || (plan.is_trained() && !probe.reached.contains(plan.name))) {
      plan.role = TensorRole::kFrozen;
      plan.reason = "no gradient reaches it";
    }
  }
}

}  // namespace

Graph select_trained_outputs(const Graph& file, const TrainConfig& config) {
  const std::vector<std::string> read = loss_outputs(file, config.losses);
  const std::set distinct(read.begin(), read.end());
  return select_outputs(file, std::vector(distinct.begin(), distinct.end()));
}

TrainingModel::TrainingModel(const Graph& file, const std::vector<ModelInput>& inputs,
                             const Job& job)
    : training(select_trained_outputs(file, job.train)) {
  tensors = plan_parameters(file, hashed_inputs(job.data), job.parameters);
  probe = probe_batch(training, inputs);
  freeze_unreached(tensors, training, probe);
  std::ranges::copy_if(tensors, std::back_inserter(parameters),
                       [](const ParameterPlan& plan) { return plan.role != TensorRole::kFrozen; });
  if (std::ranges::none_of(parameters, &ParameterPlan::is_trained)) {
    throw InputError("{} has nothing to train: no float32 weight that is not frozen affects '{}'",
                     file.source, fmt::join(training.output_names(), "' or '"));
  }
  objective = plan_objective(training, job.train.losses, probe);
  server_parameters = parameters.size();
  if (job.train.sync == Sync::kAllreduce) {
    server_parameters -= std::ranges::stable_partition(parameters, &ParameterPlan::is_table).size();
  }
  for (const ParameterPlan& plan : parameters) configs.push_back(server_config(plan, job.train));

  ids = training;
  std::vector<std::string> id_names;
  for (Node& node : training.nodes) {
    if (!is_row_gather(node)) continue;
    const auto table = std::ranges::find(parameters, node.inputs[0], &ParameterPlan::name);
    if (table == parameters.end() || !table->is_table()) continue;
    id_names.push_back(node.inputs[1]);
    node.inputs[1] = ids.unused_name(node.outputs[0] + "/positions");
    lookups.push_back({static_cast<int>(table - parameters.begin()), node.inputs[1]});
    training.inputs.push_back({node.inputs[1], DType::kInt64});
  }
  ids = select_outputs(std::move(ids), id_names);
  const std::vector<std::string> output = training.output_names();
  training = select_outputs(std::move(training), output);
  evaluation = inference_form(training);
}

}  // namespace shoal
