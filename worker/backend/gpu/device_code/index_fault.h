#pragma once

#include <cstdint>

namespace shoal::gpu {

// The first index out of range that a run met: of the lowest check, at the lowest position.
struct IndexFault {
  static constexpr int kPositionBits = 40;

  // Inverted, so that 0 means none and the greatest comes first.
  static constexpr uint64_t rank_of(uint64_t check, uint64_t position) {
    return ~(check << kPositionBits | position);
  }
  constexpr uint64_t check() const { return ~rank >> kPositionBits; }
  constexpr int64_t position() const { return ~rank & ((uint64_t{1} << kPositionBits) - 1); }

  uint64_t rank;
  int64_t index;  // Threads race for it until `rank` is settled, so it is right from a second run.
};

}  // namespace shoal::gpu
