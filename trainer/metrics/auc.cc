#include "trainer/metrics/auc.h"

#include <algorithm>
#include <bit>

namespace shoal {

void AucCounter::add(float score, float label, float weight) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // The sum turns -0 into 0.
  bins_.push_back({(bits >> 31) != 0 ? ~bits : bits | 1U << 31, double{label} * weight,
                   (1.0 - label) * weight});
  if (bins_.size() >= 2 * max_bins_) bins();
}

void AucCounter::merge(std::span<const Bin> other, int dropped_bits) {
  bins_.insert(bins_.end(), other.begin(), other.end());
  dropped_bits_ = std::max(dropped_bits_, dropped_bits);
  bins();
}

std::span<const AucCounter::Bin> AucCounter::bins() {
  std::ranges::stable_sort(bins_, {}, &Bin::rank);
  for (;; ++dropped_bits_) {
    size_t count = 0;
    for (Bin bin : bins_) {
      bin.rank = bin.rank >> dropped_bits_ << dropped_bits_;
      if (count == 0 || bins_[count - 1].rank != bin.rank) {
        bins_[count++] = bin;
      } else {
        bins_[count - 1].positives += bin.positives;
        bins_[count - 1].negatives += bin.negatives;
      }
    }
    bins_.resize(count);
    if (count <= max_bins_) return bins_;
  }
}

float AucCounter::score_of(const Bin& bin) const {
  const auto rank = static_cast<uint32_t>(bin.rank + (uint64_t{1} << dropped_bits_) / 2);
  return std::bit_cast<float>((rank >> 31) != 0 ? rank & ~(1U << 31) : ~rank);
}

std::optional<double> AucCounter::area() {
  double positives = 0;
  double negatives = 0;
  double ordered_pairs = 0;
  for (const Bin& bin : bins()) {
    ordered_pairs += bin.positives * (negatives + bin.negatives / 2);
    positives += bin.positives;
    negatives += bin.negatives;
  }
  if (positives == 0 || negatives == 0) return std::nullopt;
  return ordered_pairs / (positives * negatives);
}

}  // namespace shoal
