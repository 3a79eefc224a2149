#include "ps/store/memory_budget.h"

#include <algorithm>
#include <utility>

namespace shoal::ps {

MemoryBudget::MemoryBudget(std::function<int64_t()> available) : available_(std::move(available)) {
  if (!available_) return;
  constexpr int64_t kLargestReserve = int64_t{4} << 30;
  const int64_t at_start = available_();
  reserve_ = std::min(at_start / 10, kLargestReserve);
  // A static table's pages count as available until it is filled, so later readings can mislead.
  limit_ = at_start - reserve_;
}

int64_t MemoryBudget::grant(int64_t used, int64_t wanted) {
  int64_t room = limit_ - used;
  if (available_ && wanted <= room && used + wanted > cleared_) {
    constexpr int64_t kBytesBetweenReadings = int64_t{64} << 20;
    room = available_() - reserve_;
    // Only a share of what is spare, because other servers on the host may grow too.
    if (wanted <= room) {
      cleared_ = used + wanted + std::min((room - wanted) / 16, kBytesBetweenReadings);
    }
  }
  return std::clamp<int64_t>(room, 0, wanted);
}

}  // namespace shoal::ps
