#pragma once

#include <cstdint>

namespace shoal {

// How a worker computes and exchanges steps. Evaluation and checkpoints happen between two calls.
class StepLoop {
 public:
  enum class End { kReached, kStopped };

  virtual ~StepLoop() = default;

  // Every worker calls it with the same `step`. It trains up to there, or less far if one of them
  // was asked to stop. On return all workers are at the same step, and the servers hold the result
  // of exactly the steps before it, unchanged until every worker has called again.
  virtual End train_until(int64_t step) = 0;
};

}  // namespace shoal
