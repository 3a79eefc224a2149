#include "trainer/setup.h"

#include "trainer/data/files.h"
#include "trainer/model/declared_tables.h"
#include "trainer/warm_start.h"

namespace shoal {
namespace {

// Of the file that holds the graph. The trained weights come from the servers.
std::string model_digest(const Job& job) {
  std::string digests;
  const Path& path = job.model.path;
  for (const Path& file : {path, path / "saved_model.pb", path / "__model__"}) {
    std::error_code absent;
    if (std::filesystem::is_regular_file(file, absent))
      digests += data::digest_of(File::open(file));
  }
  return digests;
}

}  // namespace

void note_model(const Job& job) {
  const RunFiles run{job.output.dir};
  make_directories(run.live());
  if (std::filesystem::exists(run.model_digest())) return;
  write_file_atomically(run.model_digest(), model_digest(job));
}

void require_noted_model(const Job& job) {
  if (model_digest(job) == read_file(RunFiles{job.output.dir}.model_digest())) return;
  throw InputError("{} is gone, or is not the model that the job began with",
                   job.model.path.string());
}

Graph read_job_model(const Job& job) {
  ImportOptions options{.signature = job.model.signature, .input_shapes = job.model.input_shapes};
  for (const LossConfig& loss : job.train.losses) {
    if (loss.output.empty() || std::ranges::count(options.fetch, loss.output) > 0) continue;
    options.fetch.push_back(loss.output);
  }
  Graph graph = load_model(job.model.path, options);
  require_supported_ops(graph);
  apply_kept_tensors({job.output.dir}, graph);
  return with_free_batch_size(with_declared_rows(std::move(graph), job.train.seed));
}

void require_training_files(const Job& job) {
  if (job.data.follow) return;  // Its first files may be gone.
  for (const auto& [path, size] :
       Dataset::open(RunFiles{job.output.dir}.data_cache()).train_files()) {
    std::error_code absent;
    if (std::filesystem::file_size(path, absent) == size) continue;
    throw InputError("{} is gone, or is not the file that the job began with", path.string());
  }
}

std::vector<ModelInput> fitted_inputs(const Recipe& recipe) {
  std::vector<ModelInput> inputs;
  for (const Feature& feature : recipe.features()) inputs.push_back(feature.input);
  return inputs;
}

StartingPoint find_starting_point(const Job& job, const TrainingModel& model,
                                  const Dataset& dataset) {
  const RunFiles run{job.output.dir};
  std::optional<Path> latest = ps::latest_checkpoint(run.checkpoints());
  if (!latest) latest = warm_checkpoint(run);
  StartingPoint start{latest, {.data_fingerprint = dataset.fingerprint()}, model.configs};
  start.states.resize(model.configs.size());
  if (!latest) return start;
  const ps::Checkpoint checkpoint(*latest);
  checkpoint.require_match(ps::Layout(model.configs));
  start.progress = Progress::from_json(checkpoint.manifest().trainer_state, *latest);
  start.saved_step = start.progress.step;
  if (start.progress.data_fingerprint != dataset.fingerprint()) {
    throw InputError(
        "cannot resume from {}: the data, the [data] settings or the seed have changed",
        latest->string());
  }
  const std::optional<EarlyStopping>& rule = job.train.early_stopping;
  BestSoFar& best = start.progress.best;
  const bool goes_on_judging = rule && best.measure == BestSoFar::measure_of(job.train) &&
                               best.metrics.contains(rule->metric) &&
                               ps::checkpoint_at(run.checkpoints(), best.step);
  // The checkpoint would go on naming that best, so it is written again even if no step is left.
  if (!goes_on_judging && best.step > 0) --start.saved_step;
  if (!goes_on_judging) best = {};
  for (size_t i = 0; i < model.configs.size(); ++i) {
    const int saved = checkpoint.find(model.configs[i].name);
    start.configs[i] = checkpoint.manifest().parameters[saved];
    start.states[i] = checkpoint.manifest().states[saved];
  }
  return start;
}

}  // namespace shoal
