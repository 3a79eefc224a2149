#pragma once

#include <optional>
#include <string>

#include "launch/init/architectures.h"

namespace shoal::init {

// The settings that follow from the size of the data.
struct TrainingPlan {
  std::optional<double> holdout;
  bool stops_early = false;
  int64_t batch_size = 0;
  int64_t epochs = 0;
  int64_t eval_every = 0;
  std::string optimizer;  // As TOML.
};

// Without an architecture, the model is the user's.
TrainingPlan plan_training(int64_t rows, bool has_eval_files,
                           std::optional<Architecture> architecture);

}  // namespace shoal::init
