#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace shoal::ps {

// Adds up gradient rows by key, in the order given. A row whose key comes once is not copied.
// Its buffers are kept from step to step.
class GradientSum {
 public:
  // Empties it, for up to `rows` calls of `add`.
  void reset(size_t rows, size_t width);
  // `row` must stay alive while `gradients` is used.
  void add(int64_t key, const float* row);

  // These two run in step, in order of first appearance.
  std::span<const int64_t> keys() const { return keys_; }
  std::span<const float* const> gradients() const { return gradients_; }
  std::optional<size_t> find(int64_t key) const;

 private:
  // The slot that holds `key`, or the empty one where it belongs.
  size_t probe(int64_t key) const;

  size_t width_ = 0;
  int shift_ = 0;
  std::vector<uint32_t> slots_;  // Open addressing: a place in `keys_` plus one, or 0.
  std::vector<int64_t> keys_;
  std::vector<const float*> gradients_;
  std::vector<float*> sum_of_;  // By key: its row of `sums_`, once it has come twice.
  std::vector<float> sums_;
  size_t sums_used_ = 0;
};

}  // namespace shoal::ps
