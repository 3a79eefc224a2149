#pragma once

#include "common/tensor.h"
#include "trainer/metrics/auc.h"
#include "trainer/train.h"

namespace shoal {

// Adds up the metrics that go with a loss, on one worker and then over all.
class Scoreboard {
 public:
  explicit Scoreboard(Loss loss) : loss_(loss) {}

  void add(int64_t rows, double loss_sum, const Tensor& predictions, const Tensor& labels);

  // For another worker of the same job to merge.
  std::string serialize();
  void merge(std::string_view serialized);

  Evaluation result(int64_t step);

 private:
  struct Totals {
    double rows = 0;
    double loss = 0;
    double labels = 0;
    double correct = 0;
    double squared_error = 0;
    int64_t dropped_bits = 0;
  };

  Loss loss_;
  Totals totals_;
  AucCounter auc_;
};

}  // namespace shoal
