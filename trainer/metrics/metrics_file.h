#pragma once

#include <chrono>

#include "trainer/train.h"

namespace shoal {

// Appends to a run's metrics.jsonl. Throws IoError.
class MetricsFile {
 public:
  using Clock = std::chrono::steady_clock;

  // Drops the lines that a job going on from `step` will write again, and a line cut short.
  MetricsFile(const Path& path, int64_t step);

  // Counts a step towards the next train line. One that was skipped has no loss.
  void add_step(int64_t rows, std::optional<double> loss_sum);
  // The mean loss and the speed since the last train line, or since `start_clock`.
  void write_train(int64_t step, int64_t samples, int64_t skipped_steps);
  // Its time does not count as training time.
  void write_evaluation(const Evaluation& evaluation, Clock::duration took);
  void start_clock() { since_ = Clock::now(); }

 private:
  File file_;
  Clock::time_point since_ = Clock::now();
  int64_t rows_ = 0;
  int64_t rows_with_loss_ = 0;
  double loss_sum_ = 0;
};

}  // namespace shoal
