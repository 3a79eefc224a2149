#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/half.h"
#include "ps/parameter_config.h"

namespace shoal::ps {

// How a table's row lies in memory as a record: its weights and then each optimizer slot, so that
// an update touches neighbouring cache lines. Weights of 16 bits are packed two to a float.
class RowFormat {
 public:
  explicit RowFormat(const ParameterConfig& config);

  size_t width() const { return width_; }
  size_t width(int plane) const { return plane == 0 ? width_ : slot_width_; }
  int planes() const { return 1 + static_cast<int>(fresh_slots_.size() / slot_width_); }
  // In floats.
  size_t record_size() const { return weight_size_ + fresh_slots_.size(); }
  size_t offset(int plane) const {
    return plane == 0 ? 0 : weight_size_ + (plane - 1) * slot_width_;
  }
  bool is_packed() const { return half_.has_value(); }

  void read(const float* record, int plane, float* out) const;
  // Rounds to the nearest value that can be stored.
  void write(const float* values, int plane, float* record) const;
  void reset_slots(float* record) const;
  // A plane of the row that a dynamic table makes for a new key.
  void read_new(int64_t key, int plane, float* out) const;

  // These are for packed records, which optimizers update as a copy in float32.
  size_t unpacked_size() const { return width_ + fresh_slots_.size(); }
  void unpack(const float* record, float* unpacked) const;
  // Rounds each weight up or down with the odds that keep its expected value, so that updates below
  // half a unit in the last place still add up. The draws follow from `key` and `step`.
  void pack(float* unpacked, int64_t key, int64_t step, float* record) const;

 private:
  void draw(int64_t key, float* out) const;

  size_t width_;
  size_t slot_width_;
  size_t weight_size_;
  std::optional<HalfFormat> half_;
  std::vector<float> fresh_slots_;
  RowInit init_;
  uint64_t stream_;  // Of random bits.
};

}  // namespace shoal::ps
