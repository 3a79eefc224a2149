#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/optimizer/config.h"

namespace shoal {

// Weights whose optimizer state lies in planes of its own.
struct DenseUpdate {
  std::span<const float* const> gradients;  // At least one. Added up in this order.
  const float* values = nullptr;
  float* new_values = nullptr;  // May be `values`.
  float* slots = nullptr;       // Slot s of element i is slots[s * slot_stride + i].
  size_t slot_stride = 0;
};

// Rows whose weights are directly followed by each slot, and are updated in place.
struct RowUpdate {
  size_t width = 0;
  std::span<float* const> records;
  const float* const* gradients = nullptr;  // One row for each record.
  float* old_values = nullptr;              // Receives the weights as they were, row after row.
};

// An optimizer's arithmetic at one step, vectorised for the processor that runs it. An element's
// result depends on that element alone, however the work is cut up. Any thread may apply it.
struct UpdateRule {
  // `step` counts from 1, as in torch.optim.
  UpdateRule(const OptimizerConfig& config, int64_t step);

  // Updates the elements in [begin, end).
  void apply(const DenseUpdate& update, size_t begin, size_t end) const;
  void apply(const RowUpdate& update) const;

  // The coefficients are worked out in double precision and rounded once, as PyTorch does.
  OptimizerKind kind;
  size_t slot_count;
  bool nesterov;
  float step_size;
  float weight_decay;      // Of the weight, added to the gradient.
  float weight_scale = 1;  // AdamW's decay.
  float momentum;
  float gradient_share = 1;  // Of the gradient in the momentum or first moment.
  float beta2;
  float square_share;  // Of the squared gradient in the second moment.
  float bias_correction2_root = 1;
  float eps;
  bool centered;
  float l1;
  float ridge = 0;  // What FTRL adds to its divisor.
};

// What a weight's slot holds before its first update.
inline float initial_slot_value(const OptimizerConfig& config, size_t slot) {
  return slot == 0 ? static_cast<float>(config.initial_accumulator_value) : 0.0F;
}

bool all_finite(std::span<const float> values);

}  // namespace shoal
