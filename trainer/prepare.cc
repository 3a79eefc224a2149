#include "ps/checkpoint/fallback.h"
#include "ps/checkpoint/folder.h"
#include "trainer/best_checkpoint.h"
#include "trainer/checked_job.h"
#include "trainer/lite_source.h"
#include "trainer/setup.h"
#include "trainer/train.h"
#include "worker/export/onnx.h"

namespace shoal {
namespace {

// What a job that was killed with its launcher, or lost its power, had no chance to remove.
void remove_leftovers(const RunFiles& run) {
  for (const Path& file : {run.model(), Path(run.model()) += ".data", run.graph(),
                           Path(run.graph()) += ".data", run.metrics(), run.kept_tensors()}) {
    remove_abandoned_files(file);
  }
  ps::remove_partial_checkpoints(run.warm_start());
}

}  // namespace

bool prepare_run(const Job& job, bool resume, const Log& log) {
  const RunFiles run{job.output.dir};
  check_run_folder(job, resume);
  remove_leftovers(run);
  const std::optional<Path> latest = ps::latest_whole_checkpoint(run.checkpoints(), log);
  const std::optional<Path> best = best_checkpoint(run);
  if (best && best != latest) ps::set_aside_if_damaged(*best, log);
  const bool has_checkpoint = latest.has_value();
  const bool goes_on = has_checkpoint || (resume && warm_checkpoint(run));
  if (!goes_on) forget_warm_start(run);

  CheckedJob checked(job, {has_checkpoint, goes_on}, run, log);
  Graph& file = checked.file;
  const TrainingModel& model = checked.model;
  const Dataset fitted = Dataset::open(run.data_cache());
  if (checked.warm_start) {
    checked.warm_start->write(run, fitted, log);
    apply_kept_tensors(run, file);
  }
  const StartingPoint start = find_starting_point(job, model, fitted);
  apply_kept_recipe(run);
  keep_lite_source(run, job.model.path);
  write_run_graph(run, file, model, Dataset::open(run.data_cache()).recipe());
  if (has_checkpoint) drop_warm_checkpoint(run);
  if (goes_on) {
    log.info("resuming from {}{}", start.checkpoint->string(),
             job.warm_start ? ", so --warm-start is not read" : "");
  }
  if (model.server_parameters == 0 && job.output.publish_every) {
    log.info("the job has no servers to publish on, so serving follows its checkpoints");
  }
  return model.server_parameters > 0;
}

void finish_run(const Job& job) {
  const RunFiles run{job.output.dir};
  export_onnx(load_model(run.folder), run.model());
  drop_warm_checkpoint(run);
}

}  // namespace shoal
