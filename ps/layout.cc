#include "ps/layout.h"

#include <xxhash.h>

#include "ps/errors.h"

namespace shoal::ps {

ShardMap spread_shards(int servers) {
  ShardMap owners{};
  for (int shard = 0; shard < kShardCount && servers > 0; ++shard) owners[shard] = shard % servers;
  return owners;
}

Placement::Placement(const ParameterConfig& config, int id, int64_t dense_offset) {
  switch (config.kind) {
    case ParameterKind::kDense:
      block_bits_ = 10;
      offset_ = dense_offset;
      rows_ = element_count(config.shape);
      break;
    case ParameterKind::kStaticTable:
      salt_ = id;
      rows_ = config.shape[0];
      width_ = config.row_width();
      break;
    case ParameterKind::kDynamicTable:
      hashed_ = true;
      width_ = config.row_width();
      break;
  }
}

int64_t Placement::positions_before(int shard, uint64_t position) const {
  const uint64_t round = round_of(position);
  const int64_t into_block = static_cast<int64_t>(position) - block_start(round, shard);
  return round * block_rows() + std::clamp<int64_t>(into_block, 0, block_rows());
}

std::vector<RowRange> Placement::runs_on(const ShardMap& owners, int server, RowRange range) const {
  std::vector<RowRange> runs;
  for (int64_t row = range.begin; row < range.end;) {
    const int64_t end = std::min(block_end(row), range.end);
    if (owners[shard_of(row)] == server) {
      if (runs.empty() || runs.back().end != row) runs.push_back({row, row});
      runs.back().end = end;
    }
    row = end;
  }
  return runs;
}

Layout::Layout(std::vector<ParameterConfig> parameters) {
  for (ParameterConfig& config : parameters) add(std::move(config));
}

int Layout::add(ParameterConfig config) {
  validate(config);
  const int id = size();
  if (!ids_.emplace(config.name, id).second) {
    throw InputError("two parameters are named '{}'", config.name);
  }
  const Placement placement(config, id, dense_elements_);
  if (!config.is_table()) dense_elements_ += placement.rows();
  uint64_t hash = XXH3_64bits_withSeed(config.name.data(), config.name.size(), fingerprint());
  for (const int64_t number :
       {static_cast<int64_t>(config.kind), placement.rows(), placement.width()}) {
    hash = random_bits(hash, number);
  }
  fingerprints_.push_back(hash);
  placements_.push_back(placement);
  parameters_.push_back(std::move(config));
  return id;
}

void Layout::remove_last() {
  if (!parameters_.back().is_table()) dense_elements_ -= placements_.back().rows();
  ids_.erase(parameters_.back().name);
  fingerprints_.pop_back();
  placements_.pop_back();
  parameters_.pop_back();
}

std::optional<int> Layout::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const ParameterConfig& Layout::config(int id) const {
  if (id < 0 || id >= size()) throw NotFoundError("there is no parameter {} among {}", id, size());
  return parameters_[id];
}

void Layout::check_keys(int id, std::span<const int64_t> keys) const {
  const ParameterConfig& parameter = config(id);
  if (!parameter.is_table() && !keys.empty()) {
    throw ShapeError("'{}' is dense and takes no keys", parameter.name);
  }
  if (parameter.kind != ParameterKind::kStaticTable) return;
  const int64_t rows = parameter.shape[0];
  for (const int64_t key : keys) {
    if (key < 0 || key >= rows) {
      throw ShapeError("id {} is outside table '{}', which has {} rows", key, parameter.name, rows);
    }
  }
}

}  // namespace shoal::ps
