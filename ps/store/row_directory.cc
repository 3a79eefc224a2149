#include "ps/store/row_directory.h"

namespace shoal::ps {

size_t RowDirectory::bytes() const {
  return index_.bytes() + ((counts_pushes_ ? records_ : 0) + free_.size()) * sizeof(uint32_t);
}

std::vector<ListedRow> RowDirectory::list(int shard) const {
  std::vector<ListedRow> rows;
  rows.reserve(index_.size(shard));
  index_.for_each(
      shard, [&](const Slot& slot) { rows.push_back({slot.key, history(slot), record_of(slot)}); });
  return rows;
}

void RowDirectory::rewrite(Slot& slot, KeyHistory history) {
  slot.stamp = static_cast<uint32_t>(history.version);
  if (counts_pushes_) count(slot) = std::clamp<int64_t>(history.count, 1, UINT32_MAX);
}

size_t RowDirectory::reserve(size_t rows) {
  const size_t most = records_ + rows - std::min(rows, free_.size());
  if (counts_pushes_) counts_.reserve(most * sizeof(uint32_t));
  return most;
}

const RowDirectory::Slot& RowDirectory::add(int64_t key, size_t ticket, KeyHistory history) {
  const size_t record =
      ticket < free_.size() ? free_[free_.size() - 1 - ticket] : records_ + ticket - free_.size();
  Slot& slot = index_.insert(key, record + 1, history.version);
  rewrite(slot, history);
  return slot;
}

void RowDirectory::settle() {
  const size_t claimed = claimed_.exchange(0, std::memory_order_relaxed);
  const size_t reused = std::min(claimed, free_.size());
  free_.resize(free_.size() - reused);
  records_ += claimed - reused;
}

void RowDirectory::remove(Slot* slot) {
  free_.push_back(record_of(*slot));
  index_.erase(slot);
}

}  // namespace shoal::ps
