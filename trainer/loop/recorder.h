#pragma once

#include "ps/status.h"
#include "ps/step.h"
#include "trainer/loop/worker_state.h"
#include "trainer/metrics/metrics_file.h"
#include "trainer/report/step_log.h"

namespace shoal {

// Keeps the account of the steps applied. Every worker has one; only worker 0's writes
// metrics.jsonl, the report's facts, progress and the log.
class Recorder {
 public:
  // Called only from within `add` and `close`.
  struct Sources {
    std::function<MetricsFile::Counts()> more_counts;  // For each line.
    std::function<reporting::StepTimes()> step_times;
    std::function<std::vector<ps::ParameterStatus>()> parameters;  // It may ask the servers.
  };

  Recorder(WorkerState& state, Sources sources);

  // Takes every outcome, with this worker's traffic so far. On worker 0, throws Error for a
  // non-finite step, unless the job skips those.
  void add(const ps::StepOutcome& outcome, const ps::Traffic& traffic);
  void add(const Evaluation& evaluation, MetricsFile::Clock::duration took);
  // Writes the last line, and says what was left out.
  void close();

 private:
  struct Files {
    Files(const WorkerState& state, reporting::StepLog::Surveyor surveyor);

    MetricsFile metrics;
    reporting::StepLog steps;
  };

  // Whole steps' worth of updates, counting those before a resume.
  int64_t steps_applied() const;
  void skip_or_fail(const ps::NonFinite& cause) const;
  void write_line();
  reporting::Survey survey();

  WorkerState& state_;
  Sources sources_;
  std::unique_ptr<Files> files_;                             // Only worker 0 has them.
  std::map<std::string, reporting::TableSize> table_sizes_;  // At the last survey.
  int64_t updates_;
  int64_t samples_;
  int64_t step_of_last_line_;
  int64_t max_staleness_ = 0;
  ps::Traffic traffic_;
  std::optional<int64_t> initial_bytes_;  // Sent before the first step: the initial values.
};

}  // namespace shoal
