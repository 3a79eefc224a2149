#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "common/prefetch.h"
#include "ps/layout.h"
#include "ps/store/pages.h"

namespace shoal::ps {

// Maps 64-bit keys to a number and the version that last wrote them, by open addressing, in about
// 27 bytes a key. Each shard has slots of its own, so threads may change different shards at once.
// The shards' capacities are staggered: they grow one after another, which keeps both the pause and
// the bytes a key steady. Insertion and erasure move a shard's slots.
class KeyIndex {
 public:
  struct Slot {
    int64_t key;
    uint32_t value;  // 0: the slot is empty.
    uint32_t stamp;  // The low bits of a version.
  };

  // The nearest version that a stamp can tell at version `now`; see `limit_ages`.
  static int64_t storable(int64_t version, int64_t now) {
    return std::clamp(version, now - (int64_t{1} << 31), now);
  }
  static int64_t version_of(const Slot& slot, int64_t now) {
    return now - static_cast<uint32_t>(now - slot.stamp);
  }

  size_t size(int shard) const { return shards_[shard].size; }
  size_t size() const;
  size_t bytes() const { return bytes_; }

  // Null for an absent key.
  Slot* find(int64_t key) const {
    const uint64_t hash = mix_bits(key);
    const Shard& shard = shards_[hash % kShardCount];
    if (shard.size == 0) return nullptr;
    Slot* slot = shard.probe(key, hash);
    return slot->value != 0 ? slot : nullptr;
  }

  // Calls `visit(i, find(keys[i]))` in order, fetching ahead.
  template <typename Visit>
  void find_each(std::span<const int64_t> keys, const Visit& visit) const {
    std::array<const Slot*, 2 * kPrefetchBurst> homes;
    const std::span<const Slot* const> all_homes = homes;
    for (size_t first = 0; first < keys.size(); first += homes.size()) {
      const size_t count = std::min(homes.size(), keys.size() - first);
      for (size_t i = 0; i < count; ++i) homes[i] = home(keys[first + i]);
      prefetch_each(all_homes.first(count));
      // A probe often runs into the next cache line.
      prefetch_each(all_homes.first(count), 3 * sizeof(Slot));
      for (size_t i = first; i < first + count; ++i) visit(i, find(keys[i]));
    }
  }

  void prefetch(int64_t key) const { __builtin_prefetch(home(key)); }

  // Calls `visit(Slot&)` for each of a shard's keys, in no useful order.
  template <typename Visit>
  void for_each(int shard, const Visit& visit) const {
    if (size(shard) == 0) return;
    for (Slot& slot : std::span(shards_[shard].slots.get(), shards_[shard].capacity)) {
      if (slot.value != 0) visit(slot);
    }
  }

  void reserve(int shard, size_t keys);
  // The key must be absent, and `value` above 0.
  Slot& insert(int64_t key, uint32_t value, int64_t version);
  void erase(Slot* slot);
  // Must reach each shard at least once in 2^30 versions.
  void limit_ages(int shard, int64_t now);

 private:
  // A cache line each, because threads count their own shards' keys.
  struct alignas(64) Shard {
    // From the hash's high half: its low bits chose the shard.
    size_t home(uint64_t hash) const { return (hash >> 32) * capacity >> 32; }
    size_t after(size_t at) const { return at + 1 < capacity ? at + 1 : 0; }
    // The slot that holds `key`, or the empty one where it belongs.
    Slot* probe(int64_t key, uint64_t hash) const {
      Slot* const first = slots.get();
      size_t at = home(hash);
      while (first[at].key != key && first[at].value != 0) at = after(at);
      return first + at;
    }

    std::shared_ptr<Slot> slots;
    size_t capacity = 0;
    size_t size = 0;
  };

  // The slots of several shards that grew one after another, and so will leave one after another.
  // Together they can fill huge pages.
  struct Chunk {
    explicit Chunk(std::atomic<size_t>& total) : total(total) {}
    ~Chunk() { total -= used; }

    Pages pages{kHugePageBytes};
    size_t used = 0;
    std::atomic<size_t>& total;
  };

  const Slot* home(int64_t key) const {
    const uint64_t hash = mix_bits(key);
    const Shard& shard = shards_[hash % kShardCount];
    return shard.slots.get() + shard.home(hash);
  }
  std::shared_ptr<Slot> allocate(size_t capacity);

  std::atomic<size_t> bytes_ = 0;
  std::mutex chunk_mutex_;
  std::shared_ptr<Chunk> open_chunk_;
  std::array<Shard, kShardCount> shards_;
};

}  // namespace shoal::ps
