#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace shoal::ps {

// Top-k for one parameter of one client: it lets the largest part of each gradient through, and
// adds the rest to later ones. A gradient that is not finite passes whole and leaves no trace, so
// that it is reported as usual. Results are valid until the next call.

class DenseErrorFeedback {
 public:
  explicit DenseErrorFeedback(double ratio) : ratio_(ratio) {}

  // The gradient to send, which is zero but for ceil(ratio * size) elements. The size must be the
  // same in every call.
  std::span<const float> select(std::span<const float> gradient);

 private:
  double ratio_;
  std::vector<float> residual_;
  std::vector<float> sent_;
};

// Chooses whole rows, by their norm.
class RowErrorFeedback {
 public:
  struct Rows {
    std::span<const int64_t> keys;
    std::span<const float> values;
  };

  // Holds back at most `max_bytes` of rows. Beyond that the oldest are sent, so none is lost.
  RowErrorFeedback(double ratio, size_t width, size_t max_bytes = size_t{64} << 20);

  // ceil(ratio * keys) of these rows, and those that had to make room. Keys repeat in the result
  // only if they do in `keys`.
  Rows select(std::span<const int64_t> keys, std::span<const float> gradients);

 private:
  void send(int64_t key, const float* row);
  void hold(int64_t key, const float* row);

  double ratio_;
  size_t width_;
  size_t max_rows_;

  // A ring of held rows. A place that has been emptied has no key.
  std::vector<std::optional<int64_t>> held_keys_;
  std::vector<float> held_values_;
  size_t next_place_ = 0;
  std::unordered_map<int64_t, size_t> places_;

  std::vector<int64_t> sent_keys_;
  std::vector<float> sent_values_;
};

}  // namespace shoal::ps
