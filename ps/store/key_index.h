#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/random.h"

namespace shoal::ps {

// Maps the keys of one shard to record numbers: open addressing, 15 to 23 bytes a key, and no
// memory while empty. Key 0 is never stored.
class KeyIndex {
 public:
  // Two cache lines, because a probe often runs into the next.
  void prefetch(int64_t key) const {
    const size_t at = home(key);
    __builtin_prefetch(slots_.data() + at);
    __builtin_prefetch(slots_.data() + std::min(at + 6, slots_.size()));
  }

  std::optional<uint32_t> find(int64_t key) const {
    if (slots_.empty()) return std::nullopt;
    const Slot& slot = slots_[probe(key)];
    if (slot.key == 0) return std::nullopt;
    return uint32_t{slot.record};
  }

  // The key must be absent.
  void insert(int64_t key, uint32_t record);

  // By rising key.
  std::vector<std::pair<int64_t, uint32_t>> sorted() const;

 private:
  struct [[gnu::packed]] Slot {
    int64_t key = 0;
    uint32_t record = 0;
  };

  // From the hash's high half: its low bits chose the shard.
  size_t home(int64_t key) const { return (mix_bits(key) >> 32) * slots_.size() >> 32; }

  // The slot that holds `key`, or the empty one where it belongs.
  size_t probe(int64_t key) const {
    size_t at = home(key);
    while (slots_[at].key != key && slots_[at].key != 0) at = at + 1 < slots_.size() ? at + 1 : 0;
    return at;
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace shoal::ps
