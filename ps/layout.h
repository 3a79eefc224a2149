#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/random.h"
#include "ps/parameter_config.h"

namespace shoal::ps {

// Checkpoints rest on this number and on Placement's arithmetic. It is also the most servers.
inline constexpr int kShardCount = 256;

// The rank of the server that holds each virtual shard.
using ShardMap = std::array<int, kShardCount>;
using ShardSet = std::bitset<kShardCount>;

ShardMap spread_shards(int servers);

// The shard of a dynamic table's key.
inline int hashed_shard(int64_t key) { return static_cast<int>(mix_bits(key) % kShardCount); }

// Rows from `begin` up to, but not including, `end`.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// Which shard holds each row of a parameter. Here a dense tensor is a column, with a row for each
// element.
//
// Numbered rows are dealt out in blocks: each round of 256 blocks gives one to every shard,
// starting from a shard that changes from round to round, so that strided keys spread too. A static
// table's block is one row. The dense tensors lie end to end and share blocks of 1024 elements, so
// they spread evenly whatever their sizes. A dynamic table's keys are hashed.
class Placement {
 public:
  // `dense_offset` counts the elements of the dense tensors with lower ids.
  Placement(const ParameterConfig& config, int id, int64_t dense_offset);

  int64_t width() const { return width_; }

  // Defined for any key, even one outside a static table.
  int shard_of(int64_t key) const {
    if (hashed_) return hashed_shard(key);
    const uint64_t block = (offset_ + key) >> block_bits_;
    return (block + first_shard(block / kShardCount)) % kShardCount;
  }

  // The rest is for numbered rows. A dynamic table has none.
  int64_t rows() const { return rows_; }

  // The first row of the next block.
  int64_t block_end(int64_t row) const {
    return ((offset_ + row) | (block_rows() - 1)) + 1 - offset_;
  }

  // How many of the rows before `row` are in `shard`.
  int64_t rows_before(int shard, int64_t row) const {
    return positions_before(shard, offset_ + row) - positions_before(shard, offset_);
  }

  // Calls `visit(RowRange)` for each run of the rows of `range` that are in `shard`, in order.
  template <typename Visit>
  void for_each_run(int shard, RowRange range, const Visit& visit) const {
    if (range.size() <= 0) return;
    const uint64_t last = round_of(offset_ + range.end - 1);
    for (uint64_t round = round_of(offset_ + range.begin); round <= last; ++round) {
      const int64_t start = block_start(round, shard) - static_cast<int64_t>(offset_);
      const RowRange run{std::max(start, range.begin), std::min(start + block_rows(), range.end)};
      if (run.size() > 0) visit(run);
    }
  }

  // The longest runs of the rows of `range` that `server` holds, in order.
  std::vector<RowRange> runs_on(const ShardMap& owners, int server, RowRange range) const;

  bool operator==(const Placement&) const = default;

 private:
  int64_t block_rows() const { return int64_t{1} << block_bits_; }
  uint64_t round_of(uint64_t position) const { return (position >> block_bits_) / kShardCount; }
  uint64_t first_shard(uint64_t round) const { return (round + salt_) * 0x9e3779b97f4a7c15 >> 56; }
  int64_t block_start(uint64_t round, int shard) const {
    return (round * kShardCount + (shard - first_shard(round)) % kShardCount) << block_bits_;
  }
  int64_t positions_before(int shard, uint64_t position) const;

  bool hashed_ = false;
  int block_bits_ = 0;
  uint64_t offset_ = 0;
  uint64_t salt_ = 0;
  int64_t rows_ = 0;
  int64_t width_ = 1;
};

// A cluster's parameters by id, with their placements, which depend on the parameters before.
class Layout {
 public:
  Layout() = default;
  // Throws InputError for an invalid config or a repeated name.
  explicit Layout(std::vector<ParameterConfig> parameters);

  // Returns the new id, or throws as above. References to configs and placements do not survive it.
  int add(ParameterConfig config);
  void remove_last();

  std::optional<int> find(std::string_view name) const;
  int size() const { return static_cast<int>(parameters_.size()); }
  const std::vector<ParameterConfig>& parameters() const { return parameters_; }
  // Throws InputError for an unknown id.
  const ParameterConfig& config(int id) const;
  const Placement& placement(int id) const { return placements_[id]; }

  // Equal for lists with the same names, kinds and sizes in the same order.
  uint64_t fingerprint() const { return size() == 0 ? 0 : fingerprints_.back(); }

  // Throws InputError unless parameter `id` can have these keys.
  void check_keys(int id, std::span<const int64_t> keys) const;

 private:
  std::vector<ParameterConfig> parameters_;
  std::vector<Placement> placements_;
  std::vector<uint64_t> fingerprints_;  // Of the list up to each parameter.
  std::map<std::string, int, std::less<>> ids_;
  int64_t dense_elements_ = 0;
};

}  // namespace shoal::ps
