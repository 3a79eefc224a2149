#pragma once

#include <array>
#include <list>
#include <span>
#include <vector>

#include "ps/layout.h"
#include "ps/shard_data.h"

namespace shoal::ps {

// A stored row of a table.
struct ListedRow {
  int64_t key;
  KeyHistory history;
  size_t record;
};

// What a table's rows held at each pinned version, for those that have changed since. A row's
// history tells whether a write is its first after a pin, so nothing is looked up. The store's gate
// guards all of it; within one update, threads may save rows of different shards at once.
class BeforeImages {
 public:
  struct Shard {
    bool taken = false;
    std::vector<ListedRow> rows;  // Their `record` counts in `records`.
    std::vector<float> records;
    std::vector<Candidate> candidates;
  };

  struct Pin {
    int64_t version;
    bool given_up = false;
    std::array<Shard, kShardCount> shards;
  };

  bool empty() const { return pins_.empty(); }
  size_t bytes() const;

  Pin& add(int64_t version) { return pins_.emplace_back(version); }
  void remove(const Pin& pin);
  // Frees all images, and keeps no more for the present pins.
  void give_up();

  // To be called before a row or a candidate is written or removed.
  void save(int shard, int64_t key, KeyHistory history, std::span<const float> record);
  void save(int shard, const Candidate& candidate);

 private:
  std::list<Pin> pins_;
};

}  // namespace shoal::ps
