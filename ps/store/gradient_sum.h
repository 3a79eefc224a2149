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
  struct Row {
    int64_t key;
    const float* values;
  };

  // Replaces the content. The rows' values must stay alive while `gradients` is used.
  void assign(std::span<const Row> rows, size_t width);

  // These two run in step, in order of first appearance.
  std::span<const int64_t> keys() const { return keys_; }
  std::span<const float* const> gradients() const { return gradients_; }
  std::optional<size_t> find(int64_t key) const;

 private:
  struct Repeat {
    uint32_t index;  // In `keys_`.
    const float* values;
  };

  size_t home(int64_t key) const {
    return static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift_;
  }
  // The slot that holds `key`, or the empty one where it belongs.
  size_t probe(int64_t key) const;
  void add_repeats(size_t width);

  int shift_ = 0;
  std::vector<uint32_t> slots_;  // Open addressing: a place in `keys_` plus one, or 0.
  std::vector<int64_t> keys_;
  std::vector<const float*> gradients_;
  std::vector<Repeat> repeats_;
  std::vector<float> sums_;
};

}  // namespace shoal::ps
