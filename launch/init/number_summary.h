#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace shoal::init {

// What some numbers have in common. NaN counts as a gap.
struct NumberSummary {
  int64_t count = 0;
  int64_t gaps = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double mean = 0;
  double squared_deviations = 0;
  bool are_integers = true;

  void add(double value) {
    if (std::isnan(value)) {
      ++gaps;
      return;
    }
    ++count;
    const double distance = value - mean;
    mean += distance / static_cast<double>(count);
    squared_deviations += distance * (value - mean);
    low = std::min(low, value);
    high = std::max(high, value);
    are_integers &= value == std::floor(value);
  }

  // 1 for numbers that are all equal, so that it can divide.
  double deviation() const {
    return squared_deviations > 0 ? std::sqrt(squared_deviations / static_cast<double>(count)) : 1;
  }
};

}  // namespace shoal::init
