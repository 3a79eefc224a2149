#pragma once

#include "trainer/job.h"
#include "trainer/model/batch_probe.h"
#include "worker/features/recipe.h"

namespace shoal {

// A loss of the job, tied to the model and the data.
struct LossPlan {
  std::string name;
  std::string output;
  Loss loss;
  double weight;
  // Places in `Objective::labels`, and so in a batch's.
  std::optional<size_t> label;
  std::optional<size_t> row_weights;
};

// What training minimizes: the weighted sum of the losses.
struct Objective {
  std::vector<LossPlan> losses;
  std::vector<LabelSpec> labels;  // What they need from the data.
};

// The output that each loss reads. Throws InputError for one that the graph lacks.
std::vector<std::string> loss_outputs(const Graph& graph, const std::vector<LossConfig>& losses);

// Throws InputError for an output that does not suit its loss.
Objective plan_objective(const Graph& graph, const std::vector<LossConfig>& losses,
                         const BatchProbe& probe);

// The sum over `rows` rows of each one's loss times its weight, as a scalar, without `plan.weight`.
// A row with several outputs counts their mean. With Loss::kGraph, `output` is the rows' losses or
// their mean. `labels` are those of the objective.
Value total_loss(const LossPlan& plan, Value output, std::span<const Value> labels, int64_t rows);

}  // namespace shoal
