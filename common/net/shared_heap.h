#pragma once

#include <map>
#include <mutex>

#include "common/net/channel.h"
#include "common/net/segment.h"

namespace shoal::net {

// Blocks of shared memory, cut from a few large segments. The lowest free place is taken first,
// because a page that has been touched costs far less than a fresh one. Thread-safe.
class SharedHeap : public std::enable_shared_from_this<SharedHeap> {
 public:
  static constexpr size_t kSegmentBytes = size_t{64} << 20;  // More for a larger block.
  static constexpr std::chrono::seconds kIdleTime{10};

  struct Place {
    std::shared_ptr<Segment> segment;
    uint64_t segment_id;  // Never used twice.
    size_t offset;
  };

  explicit SharedHeap(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Aligned to a cache line. Null if there is no room. A block keeps the heap alive.
  std::shared_ptr<void> allocate(size_t bytes);
  // None unless `address` is in a block.
  std::optional<Place> find(const void* address) const;
  // Frees segments that have been empty for kIdleTime, apart from a first one of the usual size.
  void trim(Time now);
  // Gives out no more blocks, so that peers can go on reading those that they have.
  void close();

 private:
  struct Arena {
    std::shared_ptr<Segment> segment;
    std::map<size_t, size_t> gaps;  // Sizes by offset.
    size_t used_bytes = 0;
    Time idle_since = kNever;
  };

  std::shared_ptr<void> cut(Arena& arena, size_t bytes);
  void give_back(Arena& arena, size_t offset, size_t bytes);
  template <typename Predicate>
  void free_empty_arenas(const Predicate& may_go);

  mutable std::mutex mutex_;
  size_t max_bytes_;
  size_t total_bytes_ = 0;
  std::map<uint64_t, Arena> arenas_;  // By segment id.
  uint64_t last_id_ = 0;
  bool closed_ = false;
};

}  // namespace shoal::net
