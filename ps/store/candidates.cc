#include "ps/store/candidates.h"

#include <utility>

namespace shoal::ps {

std::vector<Candidate> Candidates::list(int shard) const {
  std::vector<Candidate> candidates;
  candidates.reserve(index_.size(shard));
  index_.for_each(shard, [&](const KeyIndex::Slot& slot) { candidates.push_back(describe(slot)); });
  return candidates;
}

void Candidates::save(const KeyIndex::Slot& slot) {
  if (!images_.empty()) images_.save(hashed_shard(slot.key), describe(slot));
}

void Candidates::set(int64_t key, uint32_t count) {
  if (KeyIndex::Slot* slot = index_.find(key)) {
    save(*slot);
    *slot = {key, count, static_cast<uint32_t>(state_.version)};
  } else {
    index_.insert(key, count, state_.version);
  }
}

void Candidates::forget(int64_t key) {
  if (KeyIndex::Slot* slot = index_.find(key)) {
    save(*slot);
    index_.erase(slot);
  }
}

void Candidates::trim(int shard, size_t rows) {
  constexpr size_t kAlwaysAllowed = 4096;
  const size_t most = std::max(kAlwaysAllowed, rows / 2);
  if (index_.size(shard) <= most) return;
  // From a half to three quarters, so that the shards do not keep filling up in the same step.
  const size_t kept = most / 2 + most * shard / kShardCount / 4;
  std::vector<Candidate> candidates = list(shard);
  const auto first_kept = candidates.end() - static_cast<ptrdiff_t>(kept);
  std::ranges::nth_element(candidates, first_kept, {}, [](const Candidate& candidate) {
    return std::pair(candidate.history.version, candidate.key);
  });
  for (const Candidate& old : std::span(candidates.begin(), first_kept)) forget(old.key);
}

void Candidates::load(int shard, std::span<const Candidate> candidates) {
  for (const Candidate& old : list(shard)) forget(old.key);
  index_.reserve(shard, candidates.size());
  for (const auto& [key, history] : candidates) {
    index_.insert(key, std::clamp<int64_t>(history.count, 1, INT32_MAX),
                  KeyIndex::storable(history.version, state_.version));
  }
}

}  // namespace shoal::ps
