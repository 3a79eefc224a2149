#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace shoal::cpu {

// Calls `work(thread, begin, end)`, which must not throw, on equal parts of [0, count). Uses only
// as many of `threads` as `elements` of work repay.
template <typename Work>
void parallel_ranges(int threads, int64_t count, int64_t elements, const Work& work) {
  constexpr int64_t kElementsPerThread = 1 << 15;
  const int useful = std::min<int64_t>({threads, count, elements / kElementsPerThread});
  if (useful <= 1) return work(0, int64_t{0}, count);
#pragma omp parallel num_threads(useful)
  {
    const int thread = omp_get_thread_num();
    const int64_t team = omp_get_num_threads();
    work(thread, count * thread / team, count * (thread + 1) / team);
  }
}

}  // namespace shoal::cpu
