#pragma once

#include <array>

#include "ps/store/table.h"

namespace shoal::ps {

// A table of numbered rows. A record's place follows from its key, so there is no index.
class StaticTable final : public Table {
 public:
  StaticTable(const ParameterConfig& config, const Placement& placement, const ShardMap& owners,
              int server);

  void fill(RowRange rows, const float* values) override;
  ShardView shard(int shard) override;

 private:
  void locate(std::span<const int64_t> keys, float** records) const override;

  // Every round of keys gives a shard one row.
  float* record_of(int64_t key) const {
    return record(shard_starts_[placement().shard_of(key)] +
                  static_cast<uint64_t>(key) / kShardCount);
  }

  // Shards lie end to end. One that another server holds is empty.
  std::array<size_t, kShardCount + 1> shard_starts_{};
};

}  // namespace shoal::ps
