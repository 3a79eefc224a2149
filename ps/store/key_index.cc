#include "ps/store/key_index.h"

#include <cmath>
#include <utility>

namespace shoal::ps {
namespace {

constexpr double kIndexGrowth = 1.6;
constexpr size_t kSmallestChunkedBytes = size_t{16} << 10;
constexpr size_t kShardsPerChunk = 8;

bool has_room(size_t capacity, size_t keys) { return keys * 4 <= capacity * 3; }

size_t capacity_for(int shard, size_t keys) {
  double capacity = 4 * std::pow(kIndexGrowth, static_cast<double>(shard) / kShardCount);
  while (!has_room(static_cast<size_t>(capacity), keys)) capacity *= kIndexGrowth;
  return static_cast<size_t>(capacity);
}

}  // namespace

size_t KeyIndex::size() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.size;
  return total;
}

std::shared_ptr<KeyIndex::Slot> KeyIndex::allocate(size_t capacity) {
  const size_t bytes = capacity * sizeof(Slot);
  bytes_ += bytes;
  if (bytes < kSmallestChunkedBytes) {
    return {new Slot[capacity](), [this, bytes](const Slot* slots) {
              bytes_ -= bytes;
              delete[] slots;
            }};
  }
  const std::lock_guard lock(chunk_mutex_);
  if (!open_chunk_ || open_chunk_->used + bytes > open_chunk_->pages.size()) {
    open_chunk_ = std::make_shared<Chunk>(bytes_);
    open_chunk_->pages.reserve(kShardsPerChunk * bytes);
  }
  const size_t first = open_chunk_->used / sizeof(Slot);
  Slot* slots = open_chunk_->pages.as<Slot>() + first;
  open_chunk_->used += bytes;
  return {open_chunk_, slots};
}

void KeyIndex::reserve(int shard, size_t keys) {
  if (has_room(shards_[shard].capacity, keys)) return;
  const size_t capacity = capacity_for(shard, keys);
  Shard grown{allocate(capacity), capacity, size(shard)};
  for_each(shard, [&](const Slot& slot) { *grown.probe(slot.key, mix_bits(slot.key)) = slot; });
  shards_[shard] = std::move(grown);
}

KeyIndex::Slot& KeyIndex::insert(int64_t key, uint32_t value, int64_t version) {
  const uint64_t hash = mix_bits(key);
  Shard& shard = shards_[hash % kShardCount];
  reserve(static_cast<int>(hash % kShardCount), shard.size + 1);
  ++shard.size;
  return *shard.probe(key, hash) = {key, value, static_cast<uint32_t>(version)};
}

void KeyIndex::erase(Slot* slot) {
  Shard& shard = shards_[mix_bits(slot->key) % kShardCount];
  Slot* const slots = shard.slots.get();
  size_t hole = slot - slots;
  // Moves back each later key whose probe would otherwise stop at the hole.
  for (size_t at = shard.after(hole); slots[at].value != 0; at = shard.after(at)) {
    const size_t home = shard.home(mix_bits(slots[at].key));
    const bool stays = hole < at ? hole < home && home <= at : hole < home || home <= at;
    if (!stays) slots[std::exchange(hole, at)] = slots[at];
  }
  slots[hole] = {};
  --shard.size;
}

void KeyIndex::limit_ages(int shard, int64_t now) {
  for_each(shard, [now](Slot& slot) {
    slot.stamp = static_cast<uint32_t>(storable(version_of(slot, now), now));
  });
}

}  // namespace shoal::ps
