#pragma once

#include <string>

#include "trainer/data/arrivals.h"
#include "trainer/job.h"
#include "trainer/metrics/best_so_far.h"

namespace shoal {

// How far a job has come. It is the trainer's part of a checkpoint.
struct Progress {
  int64_t step = 0;
  int64_t epoch = 0;
  int64_t row = 0;  // Of the next batch, in the epoch's order.
  int64_t samples = 0;
  int64_t skipped_steps = 0;  // With staleness, skipped slices.
  int64_t dropped_rows = 0;   // Of `samples`: those that steps closed without.
  std::string data_fingerprint;
  // Of a job that follows its data, each epoch is the files that arrived together. These are all
  // that it has begun. The last `open_files` of them are those of `open_epoch`.
  std::vector<BegunFile> files;
  int64_t open_files = 0;
  int64_t open_epoch = 0;
  BestSoFar best;

  std::string to_json() const;
  // Throws InputError, naming `source`, for a damaged state or a later version.
  static Progress from_json(std::string_view json, const Path& source);
};

struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // Part `index` of `count` that are made of whole units and differ by at most one.
  RowRange part(int64_t index, int64_t count, int64_t unit) const {
    const int64_t units = (size() + unit - 1) / unit;
    const auto start = [&](int64_t part) {
      return std::min(begin + units * part / count * unit, end);
    };
    return {start(index), start(index + 1)};
  }
  // Removes and returns the first `count` rows, or all that are left.
  RowRange take(int64_t count) {
    const RowRange taken{begin, std::min(begin + count, end)};
    begin = taken.end;
    return taken;
  }
};

// Which rows each step trains on. It does not depend on the cluster's shape.
class Schedule {
 public:
  Schedule(const TrainConfig& config, int64_t train_rows, const Progress& start);
  // To the end of `epoch`, or of the job's steps.
  static Schedule through_epoch(TrainConfig config, int64_t train_rows, const Progress& start,
                                int64_t epoch);

  int64_t total_steps() const { return total_steps_; }
  // The rows of the step after `progress`. An epoch's last batch may be short.
  RowRange next_batch(const Progress& progress) const;
  void advance(Progress& progress) const;
  int64_t steps_left_in_epoch(const Progress& progress) const {
    return (train_rows_ - progress.row + batch_size_ - 1) / batch_size_;
  }

 private:
  int64_t batch_size_;
  int64_t train_rows_;
  int64_t total_steps_;
};

}  // namespace shoal
