#pragma once

#include <chrono>
#include <functional>

#include "trainer/report/history.h"

namespace shoal::reporting {

// Writes worker 0's part of a run's history: every step at first, and then ever longer stretches,
// so that the file grows with the logarithm of the steps. For one thread. If it cannot write, it
// warns once and does no more.
class StepLog {
 public:
  using Clock = std::chrono::steady_clock;
  // Measures the tables now, and the times since this worker began. What it throws passes through.
  using Surveyor = std::function<Survey()>;

  // Drops what a job going on from `step` will do again.
  StepLog(Path folder, const Subject& subject, int64_t step, Surveyor surveyor, Log log);
  StepLog(const StepLog&) = delete;
  StepLog& operator=(const StepLog&) = delete;
  // Writes the last stretch, but takes no survey.
  ~StepLog();

  // Just before the first step.
  void start();
  // Counts the rows that led up to `step`. Those of a skipped step have no loss.
  void add_steps(int64_t step, int64_t samples, int64_t rows, int64_t rows_with_loss,
                 double loss_sum);
  // Its time does not count as training time.
  void leave_out(Clock::duration time);
  void set_final(const Evaluation& last);
  // After the last step.
  void close();

 private:
  void try_to(const std::function<void()>& write);
  void end_stretch(Clock::time_point now);
  void survey();
  void append(std::string_view line);

  Path folder_;
  Surveyor surveyor_;
  Log log_;
  std::optional<File> file_;
  bool has_failed_ = false;

  Stretch open_;  // Its `loss` is still a sum.
  int64_t rows_with_loss_ = 0;
  Clock::time_point since_ = Clock::now();
  Clock::time_point last_step_time_ = since_;
  int64_t written_step_;
  int64_t surveyed_step_ = -1;
  StepTimes surveyed_times_;
};

}  // namespace shoal::reporting
