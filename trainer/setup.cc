#include "trainer/setup.h"

#include "trainer/model/declared_tables.h"
#include "trainer/warm_start.h"

namespace shoal {

Graph read_job_model(const Job& job) {
  Graph graph = load_model(job.model.path);
  require_supported_ops(graph);
  apply_kept_tensors({job.output.dir}, graph);
  return with_free_batch_size(with_declared_rows(std::move(graph), job.train.seed));
}

std::vector<ModelInput> fitted_inputs(const Recipe& recipe) {
  std::vector<ModelInput> inputs;
  for (const Feature& feature : recipe.features()) inputs.push_back(feature.input);
  return inputs;
}

StartingPoint find_starting_point(const RunFiles& run, const TrainingModel& model,
                                  const Dataset& dataset) {
  std::optional<Path> latest = ps::latest_checkpoint(run.checkpoints());
  if (!latest) latest = warm_checkpoint(run);
  std::vector<int64_t> optimizer_steps(model.configs.size());
  if (!latest) return {{}, {.data_fingerprint = dataset.fingerprint()}, optimizer_steps};
  const ps::Checkpoint checkpoint(*latest);
  checkpoint.require_match(ps::Layout(model.configs));
  Progress progress = Progress::from_json(checkpoint.manifest().trainer_state, *latest);
  if (progress.data_fingerprint != dataset.fingerprint()) {
    throw InputError(
        "cannot resume from {}: the data, the [data] settings or the seed have changed",
        latest->string());
  }
  std::ranges::transform(checkpoint.manifest().states, optimizer_steps.begin(),
                         &ps::ParameterState::optimizer_steps);
  return {latest, std::move(progress), optimizer_steps};
}

}  // namespace shoal
