#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace shoal {

// The area under the ROC curve, in bounded memory. It is exact up to `max_bins` distinct scores;
// past that, scores lose their lowest bits until they fit. The result depends neither on the order
// of the scores nor on how they were split between counters.
class AucCounter {
 public:
  struct Bin {
    uint64_t rank;  // The score's bits, rearranged to sort as the scores do.
    double positives;
    double negatives;
  };

  explicit AucCounter(size_t max_bins = size_t{1} << 16) : max_bins_(max_bins) {}

  // A label between 0 and 1 counts partly as each.
  void add(float score, float label, float weight = 1);
  void merge(std::span<const Bin> bins, int dropped_bits);

  std::span<const Bin> bins();
  int dropped_bits() const { return dropped_bits_; }  // Of the latest `bins`.
  // Unset unless there are both positives and negatives.
  std::optional<double> area();
  // The middle of the scores that one of the latest `bins` stands for.
  float score_of(const Bin& bin) const;

 private:
  size_t max_bins_;
  int dropped_bits_ = 0;
  std::vector<Bin> bins_;
};

}  // namespace shoal
