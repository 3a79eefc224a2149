#pragma once

#include "ps/step.h"
#include "trainer/metrics/scoreboard.h"
#include "trainer/step/batch_pipeline.h"
#include "trainer/step/kept_parameters.h"
#include "worker/runtime/context.h"
#include "worker/runtime/plan_cache.h"
#include "worker/runtime/tracer.h"

namespace shoal {

// Where some rows lie in a step's batch.
struct SlicePlace {
  int64_t first_row = 0;
  int64_t batch_rows = 1;
  uint64_t random_key = 0;  // Of the step.
};

// The floats that a read or gradient of these keys holds.
inline size_t value_count(const ps::ParameterConfig& config, std::span<const int64_t> keys) {
  return config.is_table() ? keys.size() * config.row_width() : element_count(config.shape);
}

// Computes a group's loss, and then either its gradients or its predictions. Forward pass, loss and
// backward pass are one executable for each group size. One thread at a time.
class StepRunner {
 public:
  enum class Mode { kTraining, kEvaluation };

  // The model must outlive the runner.
  StepRunner(const TrainingModel& model, const Dataset& dataset, Mode mode, Context context,
             KeptParameters kept = {});

  // Buffers for the weights that `group` needs, to be filled before `run`. They refer to `group`.
  // Without `with_dense`, the dense ones keep their values, and a device keeps its copy. Kept
  // parameters are not among these, nor among the gradients.
  std::vector<ps::Read> reads(const PreparedBatch& group, bool with_dense = true);

  // Returns the sum of the rows' losses, each the weighted sum of the job's. Throws InputError for
  // an index out of range.
  double run(const PreparedBatch& group, const SlicePlace& place = {});

  // Plans the group as `run` would, after `reads`, and runs nothing.
  size_t working_bytes(const PreparedBatch& group) const;

  // What the last run gave, valid until the next. Gradients are this group's share of the whole
  // batch's, and a running statistic's is its share of the new value.
  std::vector<ps::Gradient> gradients(const PreparedBatch& group) const;
  std::span<const ScoredOutput> scores() const { return scores_; }  // By loss.

 private:
  struct Plan {
    AssumptionCheck check;
    std::unique_ptr<Executable> executable;
    std::vector<Shape> predictions;
    int64_t dense_version = 0;  // Of its last run.
  };

  // They refer to the arguments.
  std::vector<const void*> inputs_of(const PreparedBatch& group, const float& row_weight,
                                     const SlicePlace& place) const;
  Plan make_plan(const PreparedBatch& group, const std::vector<const void*>& inputs) const;
  // For each loss, its sum over the rows.
  std::vector<Value> loss_sums(const Scope& scope, std::span<const Value> labels, Value row_weight,
                               int64_t rows) const;
  Wiring wire(const Program& program, const PreparedBatch& group) const;
  // For a table, a row for every id in the group, so that its plan does not depend on how many
  // are distinct.
  Shape buffer_shape(size_t parameter, const PreparedBatch& group) const;

  const TrainingModel& model_;
  const Dataset& dataset_;
  Mode mode_;
  Context context_;
  KeptParameters kept_;
  Graph graph_;
  PlanCache<int64_t, Plan> plans_;
  std::vector<Tensor> values_;
  int64_t dense_version_ = 0;  // Counts the times that the dense values were read.
  std::vector<Tensor> gradients_;
  std::vector<ScoredOutput> scores_;
};

}  // namespace shoal
