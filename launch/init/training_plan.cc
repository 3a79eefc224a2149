#include "launch/init/training_plan.h"

#include <bit>

namespace shoal::init {
namespace {

constexpr int64_t kFewestRowsToHoldOut = 50;
constexpr int64_t kManyRows = 2'000'000;
constexpr int64_t kSmallestBatch = 16;
constexpr int64_t kLargestBatch = 4096;
constexpr int64_t kFewestEpochs = 10;
constexpr int64_t kFewestSteps = 3000;
// Tables of rare ids can overfit within one epoch, and a few steps tell nothing.
constexpr int64_t kFewestStepsBetweenEvaluations = 50;
constexpr int64_t kMostEvaluationsInAnEpoch = 4;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

TrainingPlan plan_training(int64_t rows, bool has_eval_files,
                           std::optional<Architecture> architecture) {
  TrainingPlan plan;
  if (!has_eval_files && rows >= kFewestRowsToHoldOut) plan.holdout = rows < kManyRows ? 0.1 : 0.02;
  plan.stops_early = has_eval_files || plan.holdout;
  const auto root = static_cast<uint64_t>(std::sqrt(static_cast<double>(rows)));
  plan.batch_size =
      std::clamp(static_cast<int64_t>(std::bit_ceil(root)), kSmallestBatch, kLargestBatch);
  const auto trained =
      static_cast<int64_t>(static_cast<double>(rows) * (1 - plan.holdout.value_or(0)));
  const int64_t steps = divide_up(trained, plan.batch_size);
  plan.epochs = std::max(kFewestEpochs, divide_up(kFewestSteps, steps));
  plan.eval_every =
      std::max(kFewestStepsBetweenEvaluations, divide_up(steps, kMostEvaluationsInAnEpoch));
  plan.optimizer = architecture == Architecture::kLogistic ? R"({ name = "adagrad", lr = 0.1 })"
                                                           : R"({ name = "adam", lr = 0.002 })";
  return plan;
}

}  // namespace shoal::init
