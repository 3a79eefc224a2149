#pragma once

#include <cstdint>
#include <vector>

namespace shoal::ps {

// What admission and eviction know about a key of a dynamic table.
struct KeyHistory {
  // The table's version that last wrote the row, or saw the candidate.
  int64_t version = 0;
  // How many steps have pushed the key. A row counts only where the rarest are evicted.
  int64_t count = 0;

  bool operator==(const KeyHistory&) const = default;
};

// A key that has been pushed, but not yet often enough to get a row.
struct Candidate {
  int64_t key = 0;
  KeyHistory history;

  bool operator==(const Candidate&) const = default;
};

// One shard of one parameter, outside a store. It does not depend on the number of servers.
struct ShardData {
  // True: all of the shard. False: the rows written and the keys removed since a baseline.
  bool whole = true;
  // Of a table's rows, rising. A whole shard of a static table needs none, nor does a dense one.
  std::vector<int64_t> keys;
  // By buffer number, row after row; see ps/buffers.h. Weights that are stored in 16 bits are
  // widened, which loses nothing. A dense shard that has not changed has no planes.
  std::vector<std::vector<float>> planes;

  // The rest is for dynamic tables.
  std::vector<KeyHistory> histories;  // One for each of `keys`.
  std::vector<int64_t> removed;       // Rising, and not in `keys`. Some may never have been listed.
  std::vector<Candidate> candidates;  // By rising key. Always all of them.

  bool operator==(const ShardData&) const = default;
};

}  // namespace shoal::ps
