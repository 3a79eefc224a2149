#pragma once

#include "trainer/data/dataset.h"
#include "trainer/run_files.h"
#include "trainer/step/schedule.h"

namespace shoal {

// What preparing a run and every worker both derive from the job. All throw InputError.

// The job's model file, checked for unsupported ops, with a free batch size, and with the frozen
// tensors of the run's warm start.
Graph read_job_model(const Job& job);

// Workers read the model again whenever they regroup. The first call notes it, unless that has been
// done in this job, and the second refuses one that differs.
void note_model(const Job& job);
void require_noted_model(const Job& job);

// That this host sees the files of a prepared job, at their sizes.
void require_training_files(const Job& job);

// The model's inputs with the dimensions that the data gave them.
std::vector<ModelInput> fitted_inputs(const Recipe& recipe);

struct StartingPoint {
  std::optional<Path> checkpoint;  // Unset for a fresh run.
  Progress progress;
  // These two are by parameter, as the checkpoint has them. A fresh run has the job's configs.
  std::vector<ps::ParameterConfig> configs;
  std::vector<ps::ParameterState> states;
  int64_t saved_step = progress.step;  // Up to here, no checkpoint is missing.
  // With staleness: what the parameters hold of the steps after `progress`.
  int64_t early_slices = 0;
  int64_t early_rows = 0;
};

// The run's latest checkpoint, or else that of its warm start, after checking that it belongs to
// this model and data. `ps::latest_whole_checkpoint` must have set damaged ones aside.
StartingPoint find_starting_point(const Job& job, const TrainingModel& model,
                                  const Dataset& dataset);

}  // namespace shoal
