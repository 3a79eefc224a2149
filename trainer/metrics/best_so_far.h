#pragma once

#include "trainer/job.h"

namespace shoal {

// What early stopping remembers of a run's evaluations.
struct BestSoFar {
  std::string measure;  // Evaluations can be compared only while this stays the same.
  int64_t step = 0;     // Of the best one. 0: there is none yet.
  int64_t samples = 0;
  std::map<std::string, double> metrics;  // Those of its results that are finite.
  int64_t judged_step = 0;                // Of the latest one.
  int64_t misses = 0;                     // Evaluations since the last gain of over `min_delta`.
  double to_beat = 0;                     // The metric at that gain.

  // Of a job with early stopping: its metric, and the losses that give it.
  static std::string measure_of(const TrainConfig& train);

  // Takes in an evaluation, unless one of that step has been. Returns whether it is the best.
  // Throws InputError if it lacks the metric.
  bool judge(const TrainConfig& train, int64_t at_step, int64_t rows,
             const std::map<std::string, double>& results);
  bool ends_job(const EarlyStopping& rule) const { return misses >= rule.patience; }
};

}  // namespace shoal
