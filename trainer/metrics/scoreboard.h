#pragma once

#include "common/tensor.h"
#include "trainer/metrics/auc.h"
#include "trainer/model/losses.h"
#include "trainer/train.h"

namespace shoal {

// What one loss made of some rows.
struct ScoredOutput {
  float loss_sum = 0;
  Tensor predictions;
};

// Adds up the metrics that go with a job's losses, on one worker and then over all.
class Scoreboard {
 public:
  // The losses must outlive it.
  explicit Scoreboard(std::span<const LossPlan> losses)
      : losses_(losses), tallies_(losses.size()) {}

  // `outputs` are by loss, and `labels` are the batch's.
  void add(int64_t rows, double loss_sum, std::span<const ScoredOutput> outputs,
           std::span<const Tensor> labels);

  // For another worker of the same job to merge, which throws PeerError for anything else.
  std::string serialize();
  void merge(std::string_view serialized);

  Evaluation result(int64_t step);

 private:
  struct Sums {
    double loss = 0;
    // The next three are by the rows' weights.
    double labels = 0;
    double correct = 0;
    double squared_error = 0;
  };
  struct Tally {
    Sums sums;
    AucCounter auc;

    void add(Loss loss, const Tensor& predictions, const Tensor& labels,
             std::span<const float> weights);
  };

  std::span<const LossPlan> losses_;
  std::vector<Tally> tallies_;
  int64_t rows_ = 0;
  double loss_sum_ = 0;
};

}  // namespace shoal
