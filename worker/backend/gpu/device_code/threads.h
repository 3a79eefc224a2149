#pragma once

// What threads do together. The tests replace this file to run kernels on the host.

namespace shoal::gpu {

// Combines the values of `kLanes` threads that lie `kDistance` apart, for lane 0. Every thread of
// the block must call it.
template <Op kOp, int kLanes, int kDistance, int kCall, typename T, int kSize>
inline Pack<T, kSize> across_lanes(Pack<T, kSize> own, int lane) {
  __shared__ Pack<T, kSize> offered[kBlockThreads];
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2) {
    // A thread writes its place only in the round in which it drops out.
    if (lane >= half && lane < 2 * half) offered[threadIdx.x] = own;
    __syncthreads();
    if (lane < half) own = combined<kOp>(own, offered[threadIdx.x + half * kDistance]);
  }
  return own;
}

inline void atomic_add(float* at, float value) { atomicAdd(at, value); }
inline void atomic_add(double* at, double value) { atomicAdd(at, value); }
inline void atomic_add(int64_t* at, int64_t value) {
  atomicAdd(reinterpret_cast<uint64_t*>(at), static_cast<uint64_t>(value));
}

// Returns the value that was there.
template <typename T>
inline T atomic_max(T* at, T value) {
  return atomicMax(at, value);
}

}  // namespace shoal::gpu
