#include "common/optimizer/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shoal {

double RateSchedule::factor(int64_t step) const {
  step = std::max<int64_t>(step - start_step, 1);
  if (step <= warmup_steps) return static_cast<double>(step) / static_cast<double>(warmup_steps);
  const auto done = static_cast<double>(step - warmup_steps - 1);
  const double share =
      done / std::max({static_cast<double>(total_steps - warmup_steps), done, 1.0});
  switch (decay) {
    case Decay::kLinear:
      return std::lerp(1.0, end_factor, share);
    case Decay::kCosine:
      return std::lerp(end_factor, 1.0, (1 + std::cos(std::numbers::pi * share)) / 2);
    case Decay::kStep:
      return std::pow(gamma, std::floor(done / static_cast<double>(step_size)));
    case Decay::kConstant:
      break;
  }
  return 1;
}

}  // namespace shoal
