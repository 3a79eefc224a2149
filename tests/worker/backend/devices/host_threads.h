#pragma once

// Takes the place of device_code/threads.h. A block's threads run one by one, from the last.

#define __global__
#define __launch_bounds__(threads)

namespace shoal::gpu {

struct Place {
  unsigned x, y;
};
inline Place threadIdx, blockIdx, gridDim;

template <Op kOp, int kLanes, int kDistance, int kCall, typename T, int kSize>
Pack<T, kSize> across_lanes(Pack<T, kSize> own, int lane) {
  static Pack<T, kSize> totals[kBlockThreads];
  Pack<T, kSize>& total = totals[threadIdx.x - lane * kDistance];
  return total = lane == kLanes - 1 ? own : combined<kOp>(own, total);
}

template <typename T>
void atomic_add(T* at, T value) {
  *at += value;
}

template <typename T>
T atomic_max(T* at, T value) {
  const T old = *at;
  if (value > old) *at = value;
  return old;
}

template <typename... Pointers>
void run_grid(void (*kernel)(Pointers...), void* const* addresses, unsigned across, unsigned down) {
  struct Call {
    Call(void (*function)(Pointers...), Pointers... pointers) { function(pointers...); }
  };
  gridDim = {across, down};
  for (blockIdx.y = 0; blockIdx.y < down; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < across; ++blockIdx.x) {
      for (threadIdx.x = kBlockThreads; threadIdx.x-- > 0;) {
        void* const* next = addresses;
        Call{kernel, static_cast<Pointers>(*next++)...};  // Braces evaluate in order.
      }
    }
  }
}

}  // namespace shoal::gpu
