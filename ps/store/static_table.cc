#include "ps/store/static_table.h"

namespace shoal::ps {

StaticTable::StaticTable(const ParameterConfig& config, const Placement& placement,
                         const ShardMap& owners, int server)
    : Table(config, placement, config.padding_row) {
  for (int shard = 0; shard < kShardCount; ++shard) {
    const size_t rows =
        owners[shard] == server ? placement.rows_before(shard, placement.rows()) : 0;
    shard_starts_[shard + 1] = shard_starts_[shard] + rows;
  }
  reserve_records(shard_starts_.back());
}

void StaticTable::fill(RowRange rows, const float* values) {
  for (int64_t key = rows.begin; key < rows.end; ++key, values += width()) {
    float* target = record_of(key);
    std::copy_n(values, width(), target);
    reset_slots(target);
  }
}

ShardView StaticTable::shard(int shard) {
  ShardView view{.slot_stride = width()};
  view.pieces.reserve(shard_starts_[shard + 1] - shard_starts_[shard]);
  for (size_t index = shard_starts_[shard]; index < shard_starts_[shard + 1]; ++index) {
    view.pieces.push_back(piece(record(index)));
  }
  return view;
}

void StaticTable::locate(std::span<const int64_t> keys, float** records) const {
  for (const int64_t key : keys) *records++ = record_of(key);
}

}  // namespace shoal::ps
