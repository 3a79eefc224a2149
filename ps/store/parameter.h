#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "common/net/channel.h"
#include "common/optimizer/update_rule.h"
#include "ps/layout.h"
#include "ps/step.h"

namespace shoal::ps {

// One worker's gradient for the part of a parameter that a server holds.
struct Slice {
  std::span<const int64_t> keys;
  std::span<const float> values;
};

// One shard of a parameter where it lies in memory, in a checkpoint's order. Good until the
// parameter next changes.
struct ShardView {
  struct Piece {
    float* values;
    float* slots;
    size_t size;
  };

  std::vector<int64_t> keys;  // Of a dynamic table.
  std::vector<Piece> pieces;
  size_t slot_stride = 0;

  // Plane 0 is the weights, and plane s + 1 is slot s.
  std::span<float> plane(const Piece& piece, size_t index) const {
    return {index == 0 ? piece.values : piece.slots + (index - 1) * slot_stride, piece.size};
  }
};

// The part of a parameter that one server holds, with its optimizer state and its weights from
// before the last update. Callers have checked keys and sizes.
class Parameter {
 public:
  Parameter(ParameterConfig config, const Placement& placement)
      : config_(std::move(config)), placement_(placement) {}
  virtual ~Parameter() = default;

  const ParameterConfig& config() const { return config_; }
  const Placement& placement() const { return placement_; }

  // How many values go with `key_count` keys in a pull or push.
  virtual size_t value_count(size_t key_count) const = 0;

  // Sets the weights of consecutive rows that this server holds.
  virtual void fill(RowRange rows, const float* values) = 0;
  virtual ShardView shard(int shard) = 0;

  // An update by the sum of `slices` is cut into parts that may run at once. Returns how many. The
  // slices must live until every part has run.
  virtual size_t begin_update(std::span<const Slice> slices, int threads) = 0;
  virtual void update(size_t part, const UpdateRule& rule) = 0;

 private:
  ParameterConfig config_;
  Placement placement_;
};

}  // namespace shoal::ps
