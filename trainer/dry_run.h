#pragma once

#include "common/log.h"
#include "trainer/memory_estimate.h"

namespace shoal {

// What a job would do.
struct JobForecast {
  int64_t train_rows = 0;
  int64_t eval_rows = 0;
  int64_t bad_rows = 0;
  int64_t steps_done = 0;
  int64_t total_steps = 0;
  std::optional<Path> checkpoint;  // That it would go on from.
  bool needs_servers = true;
  JobFootprint footprint;
};

// Makes the checks of `prepare_run` and those that a worker would make on the rows, and plans a
// step without running it. It writes only in the empty folder `scratch`, and starts threads but no
// process. Throws what a real run would.
JobForecast forecast_job(const Job& job, bool resume, const Path& scratch, const Log& log);

}  // namespace shoal
