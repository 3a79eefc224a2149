#pragma once

#include <array>
#include <atomic>

#include "ps/store/key_index.h"
#include "ps/store/table.h"

namespace shoal::ps {

// A table of any 64-bit keys. Each shard has its own index, so shards take new rows in parallel and
// growth rehashes 1/256 of the table at a time.
class DynamicTable final : public Table {
 public:
  DynamicTable(const ParameterConfig& config, const Placement& placement);

  // Adds records for a checkpoint to fill. The keys are new, and none is 0.
  void add_keys(std::span<const int64_t> keys);

  // It has no numbered rows.
  void fill(RowRange, const float*) override {}
  ShardView shard(int shard) override;

 private:
  void locate(std::span<const int64_t> keys, float** records) const override;
  void expect_new_rows(size_t most) override;
  float* insert(int64_t key) override;
  void read_absent(int64_t key, ReadMode mode, float* out) const override;

  float* add_record(int64_t key);
  void draw_row(int64_t key, float* out) const;

  uint64_t stream_;  // Of random bits.
  std::array<KeyIndex, kShardCount> indexes_;
  std::atomic<uint32_t> size_ = 0;
};

}  // namespace shoal::ps
