#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "common/error.h"

namespace shoal {

// Numbers distinct 64-bit keys in order of first appearance. Its memory is kept across resets, so
// steady use allocates nothing. Not thread-safe while keys are inserted.
class DistinctKeys {
 public:
  // Forgets all keys. At most `capacity` may be inserted until the next reset.
  void reset(int64_t capacity) {
    if (capacity > INT32_MAX) throw InputError("{} keys are more than 2^31 - 1", capacity);
    slots_.assign(std::bit_ceil<uint64_t>(2 * capacity + 2), -1);
    shift_ = std::countl_zero(slots_.size()) + 1;
    keys_.clear();
    keys_.reserve(capacity);
  }

  // The key's number, which is new if the key is.
  int64_t insert(int64_t key) {
    int32_t& number = slots_[slot_of(key)];
    if (number < 0) {
      number = static_cast<int32_t>(keys_.size());
      keys_.push_back(key);
    }
    return number;
  }

  // The key's number, or -1.
  int64_t find(int64_t key) const { return slots_[slot_of(key)]; }

  const std::vector<int64_t>& keys() const { return keys_; }

 private:
  size_t slot_of(int64_t key) const {
    size_t slot = static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift_;
    while (slots_[slot] >= 0 && keys_[slots_[slot]] != key) slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<int32_t> slots_ = {-1, -1};
  int shift_ = 63;
  std::vector<int64_t> keys_;
};

}  // namespace shoal
