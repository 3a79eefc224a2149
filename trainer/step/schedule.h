#pragma once

#include <string>

#include "trainer/job.h"

namespace shoal {

// How far a job has come. It is the trainer's part of a checkpoint.
struct Progress {
  int64_t step = 0;
  int64_t epoch = 0;
  int64_t row = 0;  // Of the next batch, in the epoch's order.
  int64_t samples = 0;
  int64_t skipped_steps = 0;
  std::string data_fingerprint;

  std::string to_json() const;
  // Throws InputError, naming `source`, for a damaged state or a later version.
  static Progress from_json(std::string_view json, const Path& source);
};

struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // Part `index` of `count` that differ by at most one row.
  RowRange part(int index, int count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }
};

// Which rows each step trains on. It does not depend on the cluster's shape.
class Schedule {
 public:
  Schedule(const TrainConfig& config, int64_t train_rows, const Progress& start);

  int64_t total_steps() const { return total_steps_; }
  // The rows of the step after `progress`. An epoch's last batch may be short.
  RowRange next_batch(const Progress& progress) const;
  void advance(Progress& progress) const;

 private:
  int64_t batch_size_;
  int64_t train_rows_;
  int64_t total_steps_;
};

}  // namespace shoal
