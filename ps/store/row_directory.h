#pragma once

#include <atomic>
#include <vector>

#include "ps/store/before_images.h"
#include "ps/store/key_index.h"

namespace shoal::ps {

// The record and the history of each key that a dynamic table stores. Between `reserve` and
// `settle`, threads may claim records and add or touch keys of different shards at once.
class RowDirectory {
 public:
  using Slot = KeyIndex::Slot;

  // `state` is the table's, and outlives this.
  RowDirectory(const ParameterState& state, bool counts_pushes)
      : state_(state), counts_pushes_(counts_pushes) {}

  const KeyIndex& index() const { return index_; }
  KeyIndex& index() { return index_; }
  // Records that have ever been used, and those of them that are free again.
  size_t records() const { return records_; }
  size_t free_records() const { return free_.size(); }
  size_t bytes() const;

  static size_t record_of(const Slot& slot) { return slot.value - 1; }
  KeyHistory history(const Slot& slot) const {
    return {KeyIndex::version_of(slot, state_.version), counts_pushes_ ? count(slot) : 0};
  }
  std::vector<ListedRow> list(int shard) const;

  // Notes a write by the current version.
  void touch(Slot& slot) {
    slot.stamp = static_cast<uint32_t>(state_.version);
    if (counts_pushes_ && count(slot) < UINT32_MAX) ++count(slot);
  }
  void rewrite(Slot& slot, KeyHistory history);

  // Prepares for up to `rows` new keys, and returns how many records there may then be.
  size_t reserve(size_t rows);
  // The first of `rows` consecutive tickets, each good for one `add`.
  size_t claim(size_t rows) { return claimed_.fetch_add(rows, std::memory_order_relaxed); }
  const Slot& add(int64_t key, size_t ticket, KeyHistory history);
  void settle();
  // The record keeps its content until the next `add`.
  void remove(Slot* slot);

 private:
  uint32_t& count(const Slot& slot) const { return counts_.as<uint32_t>()[record_of(slot)]; }

  const ParameterState& state_;
  bool counts_pushes_;
  KeyIndex index_;
  Pages counts_;  // By record.
  size_t records_ = 0;
  std::vector<uint32_t> free_;
  std::atomic<size_t> claimed_ = 0;
};

}  // namespace shoal::ps
