#include "ps/store/key_index.h"

#include <algorithm>

namespace shoal::ps {

void KeyIndex::insert(int64_t key, uint32_t record) {
  if (++size_ * 5 > slots_.size() * 4) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size_ * 15 / 8 + 2));
    for (const Slot& slot : old) {
      if (slot.key != 0) slots_[probe(slot.key)] = slot;
    }
  }
  slots_[probe(key)] = {key, record};
}

std::vector<std::pair<int64_t, uint32_t>> KeyIndex::sorted() const {
  std::vector<std::pair<int64_t, uint32_t>> entries;
  entries.reserve(size_);
  for (const Slot& slot : slots_) {
    if (slot.key != 0) entries.emplace_back(int64_t{slot.key}, uint32_t{slot.record});
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace shoal::ps
