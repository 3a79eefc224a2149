#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace shoal {

inline constexpr size_t kCacheLineBytes = 64;
inline constexpr size_t kPrefetchBurst = 32;

// Asks for the cache line `offset` bytes past each address, which need not be valid.
//
// A prefetch that misses the TLB holds up the instructions after it until its page is found, so
// only those that stand close together overlap. Rows of a big table are best asked for in bursts.
template <typename T>
inline void prefetch_each(std::span<T* const> addresses, size_t offset = 0) {
  for (const T* address : addresses) {
    const uintptr_t place = reinterpret_cast<uintptr_t>(address) + offset;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a null pointer cannot be offset.
    __builtin_prefetch(reinterpret_cast<const void*>(place));
  }
}

// For a loop over `rows` that is at row `i`. Now and then asks for the bytes from `begin` up to
// `end` of the next burst of rows. Past a few lines the processor's own prefetcher takes over.
template <typename T>
inline void prefetch_rows_ahead(std::span<T* const> rows, size_t i, size_t begin, size_t end) {
  if (i % kPrefetchBurst != 0) return;
  const size_t first = i == 0 ? 0 : std::min(i + kPrefetchBurst, rows.size());
  const auto burst = rows.subspan(first, std::min(i + 2 * kPrefetchBurst, rows.size()) - first);
  end = std::min(end, begin + 8 * kCacheLineBytes);
  for (size_t at = begin; at < end; at += kCacheLineBytes) prefetch_each(burst, at);
  // A row need not start on a cache line.
  prefetch_each(burst, end - 1);
}

}  // namespace shoal
