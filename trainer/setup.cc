#include "trainer/setup.h"

#include "ps/checkpoint/checkpoint.h"
#include "trainer/model/declared_tables.h"

namespace shoal {

Graph read_job_model(const Job& job) {
  Graph graph = load_model(job.model.path);
  require_supported_ops(graph);
  return with_free_batch_size(with_declared_rows(std::move(graph), job.train.seed));
}

std::vector<ModelInput> fitted_inputs(const Recipe& recipe) {
  std::vector<ModelInput> inputs;
  for (const Feature& feature : recipe.features()) inputs.push_back(feature.input);
  return inputs;
}

StartingPoint find_starting_point(const RunFiles& run, const TrainingModel& model,
                                  const Dataset& dataset) {
  const std::optional<Path> latest = ps::latest_checkpoint(run.checkpoints());
  if (!latest) return {.progress = {.data_fingerprint = dataset.fingerprint()}};
  const ps::Checkpoint checkpoint(*latest);
  checkpoint.require_match(ps::Layout(model.configs));
  Progress progress = Progress::from_json(checkpoint.manifest().trainer_state, *latest);
  if (progress.data_fingerprint != dataset.fingerprint()) {
    throw InputError(
        "cannot resume from {}: the data, the [data] settings or the seed have changed",
        latest->string());
  }
  return {latest, std::move(progress)};
}

}  // namespace shoal
