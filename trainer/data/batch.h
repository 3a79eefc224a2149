#pragma once

#include <cstdint>
#include <vector>

#include "common/tensor.h"

namespace shoal {

// Some rows, ready for the model. Nothing else refers to its tensors.
struct Batch {
  NamedTensors inputs;         // Each [rows, ...], also when there are no rows.
  std::vector<Tensor> labels;  // One for each of the recipe's, as its LabelKind says.
  // Rows are numbered from 0 through the training files, then on through the eval files.
  std::vector<int64_t> row_numbers;

  int64_t rows() const { return static_cast<int64_t>(row_numbers.size()); }
};

}  // namespace shoal
