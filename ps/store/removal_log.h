#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ps/layout.h"

namespace shoal::ps {

// The keys that a dynamic table has removed, for snapshots of what has changed. It is bounded: a
// shard that loses too many rows forgets them, and is then listed whole.
class RemovalLog {
 public:
  size_t bytes() const { return size_ * sizeof(Entry); }

  // `rows` is how many the shard has left. Versions never fall.
  void add(int shard, int64_t key, int64_t version, size_t rows) {
    constexpr size_t kAlwaysKept = 1024;
    Shard& log = shards_[shard];
    log.entries.push_back({key, version});
    ++size_;
    if (log.entries.size() > kAlwaysKept + rows / 4) forget_up_to(log, version);
  }

  void forget_up_to(int64_t version) {
    if (size_ == 0) return;
    for (Shard& log : shards_) forget_up_to(log, version);
  }

  // Those removed after version `since`, up to version `until`, if that is still known.
  std::optional<std::vector<int64_t>> keys(int shard, int64_t since, int64_t until) const {
    if (since < shards_[shard].forgotten) return std::nullopt;
    std::vector<int64_t> keys;
    for (const auto& [key, version] : shards_[shard].entries) {
      if (version > since && version <= until) keys.push_back(key);
    }
    return keys;
  }

 private:
  struct Entry {
    int64_t key;
    int64_t version;
  };

  struct Shard {
    std::vector<Entry> entries;
    int64_t forgotten = 0;  // The latest version with a removal that is not in `entries`.
  };

  void forget_up_to(Shard& log, int64_t version) {
    const auto kept = std::ranges::upper_bound(log.entries, version, {}, &Entry::version);
    if (kept == log.entries.begin()) return;
    log.forgotten = (kept - 1)->version;
    size_ -= kept - log.entries.begin();
    log.entries = std::vector(kept, log.entries.end());
  }

  std::array<Shard, kShardCount> shards_;
  size_t size_ = 0;
};

}  // namespace shoal::ps
