#include "ps/store/gradient_sum.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace shoal::ps {
namespace {

constexpr size_t kRowsAhead = 16;

}  // namespace

inline size_t GradientSum::probe(int64_t key) const {
  size_t slot = home(key);
  while (slots_[slot] != 0 && keys_[slots_[slot] - 1] != key) {
    slot = (slot + 1) & (slots_.size() - 1);
  }
  return slot;
}

std::span<const GradientSum::Row> GradientSum::pick(std::span<const Slice> slices, size_t width,
                                                    const Filter& filter) {
  const Placement placement = filter.placement;
  const auto first = static_cast<unsigned>(filter.shards.begin);
  const auto shards = static_cast<unsigned>(filter.shards.end - filter.shards.begin);
  const std::optional<int64_t> padding = filter.padding;
  // Which part a key is in cannot be predicted, so this part's are picked without branching.
  const auto wanted = [&](int64_t key) {
    return static_cast<size_t>(shards == kShardCount || placement.shard_of(key) - first < shards) &
           static_cast<size_t>(key != padding);
  };
  weighted_.clear();
  size_t count = 0;
  for (const Slice& slice : slices) {
    const std::span<const int64_t> keys = slice.of.keys.as<int64_t>();
    const std::span<const int64_t> offsets = slice.of.offsets.as<int64_t>();
    const std::span<const float> weights = slice.of.weights.as<float>();
    const float* values = slice.values.as<float>().data();
    if (picked_.size() < count + keys.size()) picked_.resize(count + keys.size());
    Row* const picked = picked_.data();
    for (size_t i = 0; offsets.empty() && i < keys.size(); ++i) {
      picked[count] = {keys[i], values + i * width};
      count += wanted(keys[i]);
    }
    for (size_t bag = 0; bag + 1 < offsets.size(); ++bag) {
      for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
        if (!weights.empty() && wanted(keys[i]) != 0) weighted_.push_back({count, weights[i]});
        picked[count] = {keys[i], values + bag * width};
        count += wanted(keys[i]);
      }
    }
  }
  apply_weights(width);
  return std::span(picked_).first(count);
}

void GradientSum::apply_weights(size_t width) {
  if (products_.size() < weighted_.size() * width) products_.resize(weighted_.size() * width);
  float* product = products_.data();
  for (const auto [index, weight] : weighted_) {
    const float* row = std::exchange(picked_[index].values, product);
    for (size_t j = 0; j < width; ++j) *product++ = weight * row[j];
  }
}

void GradientSum::assign(std::span<const Slice> slices, size_t width, const Filter& filter) {
  const std::span<const Row> rows = pick(slices, width, filter);
  slots_.assign(std::bit_ceil(2 * rows.size() + 2), 0);
  shift_ = 64 - std::countr_zero(slots_.size());
  keys_.resize(rows.size());
  gradients_.resize(rows.size());
  repeats_.clear();
  uint32_t distinct = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) __builtin_prefetch(&slots_[home(rows[i + kRowsAhead].key)]);
    uint32_t& slot = slots_[probe(rows[i].key)];
    if (slot == 0) {
      keys_[distinct] = rows[i].key;
      gradients_[distinct] = rows[i].values;
      slot = ++distinct;
    } else {
      repeats_.push_back({slot - 1, rows[i].values});
    }
  }
  keys_.resize(distinct);
  gradients_.resize(distinct);
  if (width > 0) add_repeats(width);
}

// A pass of its own, because only then is it known which rows to prefetch.
void GradientSum::add_repeats(size_t width) {
  const size_t most = std::min(repeats_.size(), keys_.size()) * width;
  if (sums_.size() < most) sums_.resize(most);
  float* unused = sums_.data();
  for (size_t i = 0; i < repeats_.size(); ++i) {
    if (i + kRowsAhead < repeats_.size()) {
      const Repeat& ahead = repeats_[i + kRowsAhead];
      for (const float* row : {ahead.values, gradients_[ahead.index]}) {
        __builtin_prefetch(row);
        __builtin_prefetch(row + width - 1);
      }
    }
    const uint32_t index = repeats_[i].index;
    const float* row = repeats_[i].values;
    const float* so_far = gradients_[index];
    const bool is_sum = !std::less()(so_far, sums_.data()) && std::less()(so_far, unused);
    float* sum = is_sum ? const_cast<float*>(so_far) : unused;
    if (!is_sum) unused += width;
#pragma omp simd
    for (size_t j = 0; j < width; ++j) sum[j] = so_far[j] + row[j];
    gradients_[index] = sum;
  }
}

std::optional<size_t> GradientSum::find(int64_t key) const {
  const uint32_t slot = slots_[probe(key)];
  return slot == 0 ? std::nullopt : std::optional<size_t>(slot - 1);
}

}  // namespace shoal::ps
