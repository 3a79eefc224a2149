#pragma once

#include <array>

#include "ps/store/table.h"

namespace shoal::ps {

// A table of numbered rows. A record's place follows from its key, so there is no index.
class StaticTable final : public Table {
 public:
  StaticTable(const ParameterConfig& config, const Placement& placement, const ShardSet& held);

  int64_t row_count() const override { return static_cast<int64_t>(shard_starts_.back()); }
  void fill(RowRange rows, const float* values, int plane) override;
  void load(int shard, const ShardData& data) override;
  void open() override;

 private:
  void locate(std::span<const int64_t> keys, float** records) const override;
  void claim_rows(size_t part, Part& rows) override;
  Listing list(int shard) const override;
  int64_t stored_bytes() const override;

  // Every round of keys gives a shard one row.
  size_t index_of(int64_t key) const {
    return shard_starts_[placement().shard_of(key)] + static_cast<uint64_t>(key) / kShardCount;
  }

  // Shards lie end to end. One that another server holds is empty.
  std::array<size_t, kShardCount + 1> shard_starts_{};
  // By record, the version that last wrote it, or 0. Another cache miss for each row, so it is kept
  // only while a snapshot or a mark needs it.
  Pages versions_;
};

}  // namespace shoal::ps
