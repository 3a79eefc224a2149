#pragma once

#include "trainer/data/dataset.h"
#include "trainer/run_files.h"
#include "trainer/step/schedule.h"

namespace shoal {

// What preparing a run and every worker both derive from the job. All throw InputError.

// The job's model file, checked for unsupported ops and with a free batch size.
Graph read_job_model(const Job& job);

// The model's inputs with the dimensions that the data gave them.
std::vector<ModelInput> fitted_inputs(const Recipe& recipe);

struct StartingPoint {
  std::optional<Path> checkpoint;  // Unset for a fresh run.
  Progress progress;
};

// The run's latest checkpoint, after checking that it belongs to this model and data.
StartingPoint find_starting_point(const RunFiles& run, const TrainingModel& model,
                                  const Dataset& dataset);

}  // namespace shoal
