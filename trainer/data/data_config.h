#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "worker/features/feature_spec.h"

namespace shoal {

// The [data] table of a job file, less the labels, which belong to the losses.
struct DataConfig {
  // Absolute files, globs or folders.
  std::vector<Path> train;
  std::vector<Path> eval;
  std::optional<double> holdout;  // The share of `train` kept for evaluation.
  bool shuffle = true;
  bool follow = false;             // `train` grows, and each of its files is trained on once.
  std::vector<std::string> names;  // The columns of files with no header. May hold ranges.
  FeatureSpecs inputs;
  int64_t max_bad_rows = 0;  // Of `train` and `eval` together, to leave out.
};

// Throws InputError, naming the key, for settings that are wrong whatever the model and the files
// hold. It covers check_feature_spec.
void check_data_config(const DataConfig& config);

}  // namespace shoal
