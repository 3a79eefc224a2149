#pragma once

#include "ps/step.h"
#include "trainer/step/batch_pipeline.h"
#include "worker/runtime/context.h"
#include "worker/runtime/plan_cache.h"

namespace shoal {

// Where a worker's slice lies in a step's batch.
struct SlicePlace {
  int64_t first_row = 0;
  int64_t batch_rows = 1;
  uint64_t random_key = 0;  // Of the step.
};

// Computes a slice's loss, and then either its gradients or its predictions. Forward pass, loss and
// backward pass are one executable for each slice size. One thread at a time.
class StepRunner {
 public:
  enum class Mode { kTraining, kEvaluation };

  // The model must outlive the runner.
  StepRunner(const TrainingModel& model, Mode mode, Context context);

  // Buffers for the weights that `slice` needs, to be filled before `run`. They refer to `slice`.
  std::vector<ps::Read> reads(const PreparedBatch& slice);

  // Returns the sum of the rows' losses. The slice must have rows. Throws IndexError.
  double run(const PreparedBatch& slice, const SlicePlace& place = {});

  // What the last run gave, valid until the next. Gradients are this slice's share of the whole
  // batch's, and a running statistic's is its share of the new value.
  std::vector<ps::Gradient> gradients(const PreparedBatch& slice) const;
  const Tensor& predictions() const { return predictions_; }

 private:
  struct Plan {
    std::unique_ptr<Executable> executable;
    Shape predictions;
  };

  Plan make_plan(const PreparedBatch& slice) const;
  // For a table, a row for every id in the slice, so that its plan does not depend on how many
  // are distinct.
  Shape buffer_shape(size_t parameter, const PreparedBatch& slice) const;
  size_t used_size(size_t parameter, const PreparedBatch& slice) const;

  const TrainingModel& model_;
  Mode mode_;
  Context context_;
  Graph graph_;
  PlanCache<int64_t, Plan> plans_;
  std::vector<Tensor> values_;
  std::vector<Tensor> gradients_;
  Tensor predictions_;
};

}  // namespace shoal
