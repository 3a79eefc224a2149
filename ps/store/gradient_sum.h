#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ps/layout.h"
#include "ps/store/change.h"

namespace shoal::ps {

// Consecutive shards: one part of an update.
struct ShardRange {
  int begin = 0;
  int end = kShardCount;

  static size_t part_of(int shard, size_t parts) { return shard * parts / kShardCount; }
  static ShardRange nth(size_t part, size_t parts) {
    const auto first = [&](size_t n) {
      return static_cast<int>((n * kShardCount + parts - 1) / parts);
    };
    return {first(part), first(part + 1)};
  }
};

// Adds up gradient rows by key, in the order given. A row whose key comes once is not copied.
// Its buffers are kept from step to step.
class GradientSum {
 public:
  // Which of the slices' keys to take.
  struct Filter {
    const Placement& placement;
    ShardRange shards;
    std::optional<int64_t> padding;
  };

  // Replaces the content. The slices' values must stay alive while `gradients` is used.
  void assign(std::span<const Slice> slices, size_t width, const Filter& filter);
  // The same for the distinct keys alone.
  void assign_keys(std::span<const Slice> slices, const Filter& filter) {
    assign(slices, 0, filter);
  }

  // These two run in step, in order of first appearance.
  std::span<const int64_t> keys() const { return keys_; }
  std::span<const float* const> gradients() const { return gradients_; }
  std::optional<size_t> find(int64_t key) const;

 private:
  struct Row {
    int64_t key;
    const float* values;
  };

  struct Weighted {
    size_t index;  // In `picked_`.
    float weight;
  };

  struct Repeat {
    uint32_t index;  // In `keys_`.
    const float* values;
  };

  size_t home(int64_t key) const {
    return static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift_;
  }
  // The slot that holds `key`, or the empty one where it belongs.
  size_t probe(int64_t key) const;
  std::span<const Row> pick(std::span<const Slice> slices, size_t width, const Filter& filter);
  void apply_weights(size_t width);
  void add_repeats(size_t width);

  std::vector<Row> picked_;
  std::vector<Weighted> weighted_;
  std::vector<float> products_;  // Of the weighted rows.
  int shift_ = 0;
  std::vector<uint32_t> slots_;  // Open addressing: a place in `keys_` plus one, or 0.
  std::vector<int64_t> keys_;
  std::vector<const float*> gradients_;
  std::vector<Repeat> repeats_;
  std::vector<float> sums_;
};

}  // namespace shoal::ps
