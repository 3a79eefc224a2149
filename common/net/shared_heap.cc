#include "common/net/shared_heap.h"

namespace shoal::net {
namespace {

constexpr size_t kBlockAlignment = 64;

}  // namespace

template <typename Predicate>
void SharedHeap::free_empty_arenas(const Predicate& may_go) {
  for (auto entry = arenas_.begin(); entry != arenas_.end();) {
    Arena& arena = entry->second;
    if (arena.used_bytes > 0 || !may_go(arena)) {
      ++entry;
      continue;
    }
    arena.segment->discard();
    total_bytes_ -= arena.segment->bytes().size();
    entry = arenas_.erase(entry);
  }
}

std::shared_ptr<void> SharedHeap::allocate(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (closed_ || bytes == 0 || bytes > max_bytes_) return nullptr;
  bytes = (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
  for (auto& [id, arena] : arenas_) {
    if (std::shared_ptr<void> block = cut(arena, bytes)) return block;
  }
  // The empty ones have proved too small.
  free_empty_arenas([](const Arena&) { return true; });
  const size_t size = std::min(std::max(bytes, kSegmentBytes), max_bytes_ - total_bytes_);
  std::shared_ptr<Segment> segment = size >= bytes ? Segment::create(size) : nullptr;
  if (!segment) return nullptr;
  total_bytes_ += size;
  return cut(arenas_[++last_id_] = {std::move(segment), {{0, size}}}, bytes);
}

std::shared_ptr<void> SharedHeap::cut(Arena& arena, size_t bytes) {
  const auto gap =
      std::ranges::find_if(arena.gaps, [&](const auto& entry) { return entry.second >= bytes; });
  if (gap == arena.gaps.end()) return nullptr;
  const auto [offset, size] = *gap;
  if (size > bytes) arena.gaps.emplace(offset + bytes, size - bytes);
  arena.gaps.erase(gap);
  arena.used_bytes += bytes;
  arena.idle_since = kNever;
  return {arena.segment->bytes().data() + offset,
          [heap = shared_from_this(), &arena, offset, bytes](void*) {
            heap->give_back(arena, offset, bytes);
          }};
}

void SharedHeap::give_back(Arena& arena, size_t offset, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  arena.used_bytes -= bytes;
  if (const auto after = arena.gaps.extract(offset + bytes)) bytes += after.mapped();
  const auto gap = arena.gaps.emplace(offset, bytes).first;
  if (gap == arena.gaps.begin()) return;
  if (const auto before = std::prev(gap); before->first + before->second == offset) {
    before->second += bytes;
    arena.gaps.erase(gap);
  }
}

std::optional<SharedHeap::Place> SharedHeap::find(const void* address) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, arena] : arenas_) {
    const std::span<std::byte> bytes = arena.segment->bytes();
    const size_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(bytes.data());
    if (offset < bytes.size()) return Place{arena.segment, id, offset};
  }
  return std::nullopt;
}

void SharedHeap::trim(Time now) {
  const std::scoped_lock lock(mutex_);
  free_empty_arenas([&](Arena& arena) {
    arena.idle_since = std::min(arena.idle_since, now);
    const bool is_reserve =
        &arena == &arenas_.begin()->second && arena.segment->bytes().size() <= kSegmentBytes;
    return !is_reserve && now - arena.idle_since >= kIdleTime;
  });
}

void SharedHeap::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

}  // namespace shoal::net
