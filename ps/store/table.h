#pragma once

#include <optional>
#include <vector>

#include "ps/store/gradient_sum.h"
#include "ps/store/pages.h"
#include "ps/store/parameter.h"

namespace shoal::ps {

// What static and dynamic tables share. A row is stored as a record: its weights and then each
// optimizer slot, so that an update touches neighbouring cache lines.
class Table : public Parameter {
 public:
  // Writes one row for each key. Several threads may read at once.
  void read(std::span<const int64_t> keys, ReadMode mode, bool before_update, float* out) const;

  size_t value_count(size_t key_count) const final { return key_count * width_; }
  size_t begin_update(std::span<const Slice> slices, int threads) final;
  void update(size_t part, const UpdateRule& rule) final;

 protected:
  // The row of `frozen_key` is never updated.
  Table(const ParameterConfig& config, const Placement& placement,
        std::optional<int64_t> frozen_key);

  size_t width() const { return width_; }
  float* record(size_t index) const { return records_.data() + index * record_size_; }
  // Moves the records. Throws Error when there is no memory.
  void reserve_records(size_t count);
  void reset_slots(float* record) const;
  ShardView::Piece piece(float* record) const { return {record, record + width_, width_}; }

 private:
  // The rows of a range of shards in the last update.
  struct alignas(64) Part {
    GradientSum sum;
    std::vector<GradientSum::Row> picked;
    // These run in step with the keys of `sum`.
    std::vector<float*> records;
    std::vector<float> old_values;
    std::vector<bool> was_absent;
  };

  // Null for a row that is not stored.
  virtual void locate(std::span<const int64_t> keys, float** records) const = 0;
  // These three matter only where rows can be absent. `insert` runs at once for different shards.
  virtual void expect_new_rows(size_t /*most*/) {}
  virtual float* insert(int64_t /*key*/) { return nullptr; }
  virtual void read_absent(int64_t /*key*/, ReadMode /*mode*/, float* /*out*/) const {}

  size_t part_of(int64_t key) const {
    return placement().shard_of(key) * part_count_ / kShardCount;
  }
  void add_up(size_t part);
  void undo_update(int64_t key, ReadMode mode, float* out) const;

  size_t width_;
  size_t record_size_;
  std::optional<int64_t> frozen_key_;
  Pages records_;
  std::span<const Slice> slices_;
  std::vector<Part> parts_;
  size_t part_count_ = 0;  // Of `parts_`, in use.
};

}  // namespace shoal::ps
