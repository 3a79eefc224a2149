#include "ps/store/victim_queue.h"

#include <algorithm>

namespace shoal::ps {
namespace {

void push_rank(std::vector<Rank>& heap, const Rank& rank) {
  heap.push_back(rank);
  std::ranges::push_heap(heap, std::greater());
}

Rank pop_rank(std::vector<Rank>& heap) {
  std::ranges::pop_heap(heap, std::greater());
  const Rank rank = heap.back();
  heap.pop_back();
  return rank;
}

}  // namespace

size_t VictimQueue::bytes() const {
  size_t ranks = 0;
  for (const Shard& shard : shards_) ranks += shard.heap.capacity();
  return ranks * sizeof(Rank);
}

// It differs by shard, so that they do not all run out in the same step.
size_t VictimQueue::refill_size(int shard) const {
  return 16 + rows_.index().size(shard) * (kShardCount + shard) / kShardCount / 32;
}

void VictimQueue::refill(int shard) {
  auto& [heap, horizon] = shards_[shard];
  std::vector<Rank> ranks;
  ranks.reserve(rows_.index().size(shard));
  rows_.index().for_each(shard, [&](const KeyIndex::Slot& slot) {
    const Rank rank = rank_of(slot.key, rows_.history(slot));
    if (!shards_[shard].horizon || rank > *shards_[shard].horizon) ranks.push_back(rank);
  });
  if (ranks.empty()) return;
  const auto last = ranks.begin() + std::min(refill_size(shard), ranks.size()) - 1;
  std::ranges::nth_element(ranks, last);
  horizon = *last;
  heap.reserve(heap.size() + (last + 1 - ranks.begin()));
  heap.insert(heap.end(), ranks.begin(), last + 1);
  std::ranges::make_heap(heap, std::greater());
}

void VictimQueue::top_up(int shard) {
  if (shards_[shard].heap.size() < refill_size(shard) / 4) refill(shard);
}

std::vector<Rank> VictimQueue::take(size_t count, int64_t latest_version,
                                    const std::function<bool(const Rank&)>& spared) {
  std::vector<Rank> fronts;  // The lowest of each shard.
  const auto advance = [&](int shard) {
    std::vector<Rank>& heap = shards_[shard].heap;
    if (heap.empty()) refill(shard);
    if (heap.empty() || heap.front().version > latest_version) return;
    rows_.index().prefetch(heap.front().key);
    push_rank(fronts, heap.front());
  };
  for (int shard = 0; shard < kShardCount; ++shard) advance(shard);
  std::vector<Rank> taken;
  std::vector<Rank> passed;
  while (taken.size() < count && !fronts.empty()) {
    const int shard = hashed_shard(pop_rank(fronts).key);
    const Rank rank = pop_rank(shards_[shard].heap);
    const KeyIndex::Slot* slot = rows_.index().find(rank.key);
    if (slot != nullptr && rank_of(rank.key, rows_.history(*slot)) == rank) {
      (spared(rank) ? passed : taken).push_back(rank);
    }
    advance(shard);
  }
  put_back(passed);
  return taken;
}

void VictimQueue::put_back(std::span<const Rank> ranks) {
  for (const Rank& rank : ranks) push_rank(shards_[hashed_shard(rank.key)].heap, rank);
}

void VictimQueue::note(int64_t key, KeyHistory history) {
  const int shard = hashed_shard(key);
  auto& [heap, horizon] = shards_[shard];
  const Rank rank = rank_of(key, history);
  if (!horizon || rank > *horizon) return;
  push_rank(heap, rank);
  if (heap.size() > 2 * refill_size(shard)) reset(shard);
}

}  // namespace shoal::ps
