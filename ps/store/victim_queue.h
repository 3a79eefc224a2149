#pragma once

#include <array>
#include <compare>
#include <functional>
#include <optional>
#include <vector>

#include "ps/store/row_directory.h"

namespace shoal::ps {

// A row's place in the order of eviction. The lowest goes first.
struct Rank {
  int64_t count = 0;  // 0 where only age matters.
  int64_t version = 0;
  int64_t key = 0;

  auto operator<=>(const Rank&) const = default;
};

// Finds a table's lowest-ranked rows without scanning it at every step. It is only a cache, of the
// lowest few of each shard: what it yields follows from the rows' histories alone.
class VictimQueue {
 public:
  VictimQueue(const RowDirectory& rows, bool by_count) : rows_(rows), by_count_(by_count) {}

  size_t bytes() const;

  // Up to `count` of the lowest rows that were written by `latest_version` and are not `spared`,
  // rising. They leave the queue unless they are put back, which must be before any row changes.
  std::vector<Rank> take(size_t count, int64_t latest_version,
                         const std::function<bool(const Rank&)>& spared);
  void put_back(std::span<const Rank> ranks);

  // To be called when a row is added or written. Threads may do so for different shards at once.
  void note(int64_t key, KeyHistory history);
  // For a shard whose histories have changed in any other way.
  void reset(int shard) { shards_[shard] = {}; }
  // Refills a shard that is running low. Doing so for one at each step spreads the scans out.
  void top_up(int shard);

 private:
  struct alignas(64) Shard {
    // Has every row up to `horizon` that is not taken, and stale ranks of rows written since.
    std::vector<Rank> heap;
    std::optional<Rank> horizon;
  };

  Rank rank_of(int64_t key, KeyHistory history) const {
    return {by_count_ ? history.count : 0, history.version, key};
  }
  size_t refill_size(int shard) const;
  void refill(int shard);

  const RowDirectory& rows_;
  bool by_count_;
  std::array<Shard, kShardCount> shards_;
};

}  // namespace shoal::ps
