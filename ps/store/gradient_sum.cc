#include "ps/store/gradient_sum.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace shoal::ps {

void GradientSum::reset(size_t rows, size_t width) {
  width_ = width;
  slots_.assign(std::bit_ceil(2 * rows + 2), 0);
  shift_ = 64 - std::countr_zero(slots_.size());
  keys_.clear();
  gradients_.clear();
  sum_of_.clear();
  if (sums_.size() < rows / 2 * width) sums_.resize(rows / 2 * width);
  sums_used_ = 0;
}

inline size_t GradientSum::probe(int64_t key) const {
  size_t slot = static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift_;
  while (slots_[slot] != 0 && keys_[slots_[slot] - 1] != key) {
    slot = (slot + 1) & (slots_.size() - 1);
  }
  return slot;
}

void GradientSum::add(int64_t key, const float* row) {
  uint32_t& slot = slots_[probe(key)];
  if (slot == 0) {
    keys_.push_back(key);
    gradients_.push_back(row);
    sum_of_.push_back(nullptr);
    slot = keys_.size();
    return;
  }
  float*& sum = sum_of_[slot - 1];
  if (sum == nullptr) {
    sum = sums_.data() + sums_used_;
    sums_used_ += width_;
  }
  const float* so_far = std::exchange(gradients_[slot - 1], sum);
  std::transform(row, row + width_, so_far, sum, std::plus());
}

std::optional<size_t> GradientSum::find(int64_t key) const {
  const uint32_t slot = slots_[probe(key)];
  return slot == 0 ? std::nullopt : std::optional<size_t>(slot - 1);
}

}  // namespace shoal::ps
