#pragma once

#include <chrono>

#include "trainer/report/event_file.h"
#include "trainer/run_files.h"
#include "trainer/train.h"

namespace shoal {

// Appends to a run's metrics.jsonl, and throws IoError if it cannot. TensorBoard's files get the
// same numbers, and a failure there is only a warning.
class MetricsFile {
 public:
  using Clock = std::chrono::steady_clock;
  using Counts = std::map<std::string, int64_t>;

  // Drops the lines that a job going on from `step` will write again, and a line cut short. With
  // `keeps_evaluation`, that of `step` stays, and is not written again.
  MetricsFile(const RunFiles& run, int64_t step, bool keeps_evaluation, Log log);

  // Counts rows towards the next train line. Those of a skipped step have no loss.
  void add_steps(int64_t rows, int64_t rows_with_loss, double loss_sum);
  // The mean loss and the speed since the last train line, or since `start_clock`.
  void write_train(int64_t step, int64_t samples, const Counts& others);
  // Its time does not count as training time.
  void write_evaluation(const Evaluation& evaluation, Clock::duration took);
  void start_clock() { since_ = Clock::now(); }

 private:
  File open_from(const Path& path, int64_t step, bool keeps_evaluation);
  void give_up_on_events(const Error& error);
  void add_event(int64_t step, std::string_view split, const std::map<std::string, double>& values);

  std::optional<int64_t> evaluated_step_;
  File file_;
  Log log_;
  std::optional<reporting::EventFile> events_;
  Clock::time_point since_ = Clock::now();
  int64_t rows_ = 0;
  int64_t rows_with_loss_ = 0;
  double loss_sum_ = 0;
};

}  // namespace shoal
