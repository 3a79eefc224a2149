#include "ps/store/static_table.h"

namespace shoal::ps {

StaticTable::StaticTable(const ParameterConfig& config, const Placement& placement,
                         const ShardSet& held)
    : Table(config, placement) {
  for (int shard = 0; shard < kShardCount; ++shard) {
    const size_t rows = held[shard] ? placement.rows_before(shard, placement.rows()) : 0;
    shard_starts_[shard + 1] = shard_starts_[shard] + rows;
  }
  reserve_records(shard_starts_.back());
}

int64_t StaticTable::stored_bytes() const {
  return static_cast<int64_t>(shard_starts_.back() * format().record_size() * sizeof(float) +
                              versions_.size());
}

void StaticTable::fill(RowRange rows, const float* values, int plane) {
  for (int64_t key = rows.begin; key < rows.end; ++key, values += format().width(plane)) {
    float* target = record(index_of(key));
    format().write(values, plane, target);
    if (plane == kValueBuffer) format().reset_slots(target);
  }
}

void StaticTable::load(int shard, const ShardData& data) {
  const size_t first = shard_starts_[shard];
  const size_t rows = data.whole ? shard_starts_[shard + 1] - first : data.keys.size();
  check_keys_rise(shard, data.keys);
  check_planes(shard, data, rows);
  for (size_t row = 0; row < rows; ++row) {
    load_row(data, row, record(data.whole ? first + row : index_of(data.keys[row])));
  }
}

void StaticTable::locate(std::span<const int64_t> keys, float** records) const {
  for (const int64_t key : keys) *records++ = record(index_of(key));
}

void StaticTable::open() {
  Table::open();
  if (oldest_mark() || !before_images().empty()) {
    versions_.reserve(shard_starts_.back() * sizeof(int64_t));
  } else {
    versions_.release();
  }
}

void StaticTable::claim_rows(size_t, Part& rows) {
  int64_t* const versions = versions_.as<int64_t>();
  if (versions == nullptr) return;
  constexpr size_t kKeysAhead = 16;
  const std::span<const int64_t> keys = rows.sum.keys();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kKeysAhead < keys.size()) __builtin_prefetch(&versions[index_of(keys[i + kKeysAhead])]);
    if (!before_images().empty()) prefetch_records_ahead(rows, i);
    const int64_t written = std::exchange(versions[index_of(keys[i])], state().version);
    save_before_image(keys[i], {.version = written}, rows.records[i]);
  }
}

Table::Listing StaticTable::list(int shard) const {
  const int64_t* const versions = versions_.as<int64_t>();
  Listing listing;
  size_t index = shard_starts_[shard];
  listing.rows.reserve(shard_starts_[shard + 1] - index);
  placement().for_each_run(shard, {0, placement().rows()}, [&](RowRange row) {
    listing.rows.push_back(
        {row.begin, {.version = versions != nullptr ? versions[index] : 0}, index});
    ++index;
  });
  return listing;
}

}  // namespace shoal::ps
