#pragma once

#include <cstdint>

namespace shoal {

// How the learning rate changes over a job: a linear warm-up, then a decay.
struct RateSchedule {
  // The numbers appear in stored formats.
  enum class Decay : uint8_t { kConstant = 0, kLinear = 1, kCosine = 2, kStep = 3 };

  Decay decay = Decay::kConstant;
  int64_t warmup_steps = 0;
  // Linear and cosine decay reach `end_factor` after `total_steps`, which include the warm-up.
  int64_t total_steps = 0;
  double end_factor = 0;
  // Step decay multiplies by `gamma` every `step_size` steps.
  int64_t step_size = 1;
  double gamma = 0.1;
  // The optimizer steps taken before the schedule begins, as by a job that is warm-started.
  int64_t start_step = 0;

  // What the learning rate is multiplied by at `step`, which counts from 1.
  double factor(int64_t step) const;

  bool operator==(const RateSchedule&) const = default;
};

}  // namespace shoal
