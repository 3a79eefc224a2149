#pragma once

#include "worker/backend/gpu/device_code/packs.h"

// Pooling. A window always has three axes, of which the unused ones have one tap.

namespace shoal::gpu {

struct WindowAxis {
  int at;  // The thread's own place: among the windows, or for a gradient in the image.
  int size;
  int windows;
  int taps;
  int stride;
  int dilation;
  int pad;
  int64_t step;  // Between neighbours in the array that is read.
};

// Calls `visit(tap, offset)` for each tap for which `place(axis, tap on that axis)` is never -1.
template <typename Place, typename Visit>
[[gnu::always_inline]] inline void for_each_tap(WindowAxis a, WindowAxis b, WindowAxis c,
                                                Place place, Visit visit) {
  for (int i = 0; i < a.taps; ++i) {
    for (int j = 0; j < b.taps; ++j) {
      for (int k = 0; k < c.taps; ++k) {
        const int x = place(a, i);
        const int y = place(b, j);
        const int z = place(c, k);
        if (x < 0 || y < 0 || z < 0) continue;
        visit((i * b.taps + j) * c.taps + k, x * a.step + y * b.step + z * c.step);
      }
    }
  }
}

struct ElementUnderTap {
  int operator()(const WindowAxis& axis, int tap) const {
    const int place = axis.at * axis.stride + tap * axis.dilation - axis.pad;
    return place < axis.size ? place : -1;
  }
};

struct WindowWithTapHere {
  int operator()(const WindowAxis& axis, int tap) const {
    const int start = axis.at + axis.pad - tap * axis.dilation;
    const bool exists =
        start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.windows;
    return exists ? start / axis.stride : -1;
  }
};

template <typename Stored>
[[gnu::always_inline]] inline float window_sum(const Stored* image, WindowAxis a, WindowAxis b,
                                               WindowAxis c) {
  float sum = 0;
  for_each_tap(a, b, c, ElementUnderTap(), [&](int, int64_t at) { sum += widened(image[at]); });
  return sum;
}

struct Winner {
  float value;
  int tap;
};

// Of equal values the first wins.
template <typename Stored>
[[gnu::always_inline]] inline Winner window_max(const Stored* image, WindowAxis a, WindowAxis b,
                                                WindowAxis c) {
  Winner best{identity<Op::kMax, float, 1>().at[0], -1};
  for_each_tap(a, b, c, ElementUnderTap(), [&](int tap, int64_t at) {
    const float value = widened(image[at]);
    if (best.tap < 0 || value > best.value || is_nan(value)) best = {value, tap};
  });
  return best;
}

struct EveryTap {
  bool operator()(int /*tap*/, int64_t /*window*/) const { return true; }
};

template <typename Choice>
inline auto chosen_tap(const Choice* choices) {
  return [choices](int tap, int64_t window) { return choices[window] == tap; };
}

// The sum of the gradients of the windows that used this element of the image.
template <typename Stored, typename Used>
[[gnu::always_inline]] inline float window_share(const Stored* gradient, Used used, WindowAxis a,
                                                 WindowAxis b, WindowAxis c) {
  float sum = 0;
  for_each_tap(a, b, c, WindowWithTapHere(), [&](int tap, int64_t at) {
    const float share = widened(gradient[at]);
    sum += used(tap, at) ? share : 0;
  });
  return sum;
}

}  // namespace shoal::gpu
