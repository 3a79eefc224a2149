#pragma once

#include <vector>

#include "ps/store/before_images.h"
#include "ps/store/key_index.h"

namespace shoal::ps {

// Counts the steps that have pushed each key that a dynamic table has not admitted yet. The counts
// are exact, but a crowded shard forgets the keys that it saw longest ago. Threads may change
// different shards at once.
class Candidates {
 public:
  // Both are the table's, and outlive this.
  Candidates(const ParameterState& state, BeforeImages& images) : state_(state), images_(images) {}

  const KeyIndex& index() const { return index_; }
  KeyIndex& index() { return index_; }
  std::vector<Candidate> list(int shard) const;

  // Notes that the current version makes it `count`.
  void set(int64_t key, uint32_t count);
  // Does nothing for a key that is not a candidate.
  void forget(int64_t key);
  // `rows` is how many the table stores in the shard, which sets how many candidates it may have.
  void trim(int shard, size_t rows);
  void load(int shard, std::span<const Candidate> candidates);

 private:
  Candidate describe(const KeyIndex::Slot& slot) const {
    return {slot.key, {KeyIndex::version_of(slot, state_.version), slot.value}};
  }
  void save(const KeyIndex::Slot& slot);

  const ParameterState& state_;
  BeforeImages& images_;
  KeyIndex index_;
};

}  // namespace shoal::ps
