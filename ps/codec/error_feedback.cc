#include "ps/codec/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "common/optimizer/update_rule.h"

namespace shoal::ps {
namespace {

// Tells the largest scores from the rest, when asked about each in turn. The first of equals win.
class Cutoff {
 public:
  // Reorders `scores`, which are not empty.
  Cutoff(std::span<float> scores, double ratio) {
    const auto wanted = static_cast<ptrdiff_t>(std::ceil(ratio * scores.size()));
    const auto last = scores.begin() + (wanted - 1);
    std::ranges::nth_element(scores, last, std::greater());
    least_ = *last;
    ties_ = std::count(scores.begin(), last + 1, least_);
  }

  bool admits(float score) { return score > least_ || (score == least_ && ties_-- > 0); }

 private:
  float least_;
  ptrdiff_t ties_;
};

void add_row(const float* row, size_t width, float* sum) {
  std::transform(row, row + width, sum, sum, std::plus());
}

}  // namespace

std::span<const float> DenseErrorFeedback::select(std::span<const float> gradient) {
  if (gradient.empty() || !all_finite(gradient)) return gradient;
  residual_.resize(gradient.size());
  sent_.resize(gradient.size());
  for (size_t i = 0; i < gradient.size(); ++i) {
    residual_[i] += gradient[i];
    sent_[i] = std::abs(residual_[i]);
  }
  Cutoff cutoff(sent_, ratio_);
  for (size_t i = 0; i < gradient.size(); ++i) {
    sent_[i] = cutoff.admits(std::abs(residual_[i])) ? std::exchange(residual_[i], 0.0F) : 0.0F;
  }
  return sent_;
}

RowErrorFeedback::RowErrorFeedback(double ratio, size_t width, size_t max_bytes)
    : ratio_(ratio), width_(width) {
  constexpr size_t kBookkeepingBytes = 64;
  max_rows_ = std::max<size_t>(1, max_bytes / (width * sizeof(float) + kBookkeepingBytes));
}

RowErrorFeedback::Rows RowErrorFeedback::select(std::span<const int64_t> keys,
                                                std::span<const float> gradients) {
  if (keys.empty() || !all_finite(gradients)) return {keys, gradients};
  std::vector<float> sums(gradients.begin(), gradients.end());
  std::vector<float> squares(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    float* row = sums.data() + i * width_;
    if (const auto held = places_.extract(keys[i])) {
      add_row(held_values_.data() + held.mapped() * width_, width_, row);
      held_keys_[held.mapped()].reset();
    }
    squares[i] = std::inner_product(row, row + width_, row, 0.0F);
  }
  std::vector<float> ranked = squares;
  Cutoff cutoff(ranked, ratio_);
  sent_keys_.clear();
  sent_values_.clear();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (cutoff.admits(squares[i])) {
      send(keys[i], sums.data() + i * width_);
    } else {
      hold(keys[i], sums.data() + i * width_);
    }
  }
  return {sent_keys_, sent_values_};
}

void RowErrorFeedback::send(int64_t key, const float* row) {
  sent_keys_.push_back(key);
  sent_values_.insert(sent_values_.end(), row, row + width_);
}

void RowErrorFeedback::hold(int64_t key, const float* row) {
  const auto [entry, is_new] = places_.try_emplace(key, next_place_);
  const size_t place = entry->second;
  if (place == held_keys_.size()) {
    held_keys_.emplace_back();
    held_values_.resize(held_keys_.size() * width_);
  }
  float* held = held_values_.data() + place * width_;
  if (!is_new) return add_row(row, width_, held);
  if (const std::optional<int64_t> oldest = std::exchange(held_keys_[place], key)) {
    send(*oldest, held);
    places_.erase(*oldest);
  }
  std::copy_n(row, width_, held);
  next_place_ = (place + 1) % max_rows_;
}

}  // namespace shoal::ps
