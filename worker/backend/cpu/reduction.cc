#include "worker/backend/cpu/reduction.h"

#include <array>
#include <cstring>
#include <utility>

#include "worker/backend/cpu/block_kernels.h"
#include "worker/backend/cpu/elementwise.h"
#include "worker/backend/cpu/parallel.h"

namespace shoal::cpu {
namespace {

constexpr int64_t kBlockBytes = 4096;

// Reduces the middle dimension of a dense [outer, count, inner] array. The order of the operations
// depends on the shape alone.
struct MiddleReduction {
  BlockKernel combine;
  int64_t element_bytes;
  int threads;
  int64_t outer = 1;
  int64_t count = 1;
  int64_t inner = 1;

  void operator()(Addresses addresses) const {
    const int64_t row_bytes = inner * element_bytes;
    const int64_t strips = (row_bytes + kBlockBytes - 1) / kBlockBytes;
    parallel_ranges(threads, outer * strips, outer * count * inner,
                    [&](int, int64_t begin, int64_t end) {
                      for (int64_t item = begin; item < end; ++item) {
                        const int64_t start = item % strips * kBlockBytes;
                        reduce_strip(addresses[0] + item / strips * count * row_bytes + start,
                                     std::min(kBlockBytes, row_bytes - start),
                                     addresses[1] + item / strips * row_bytes + start);
                      }
                    });
  }

  // Short rows are taken a block at a time and then folded in halves, which fills the vectors and
  // keeps the rounding error of a long sum small.
  void reduce_strip(const std::byte* rows, int64_t width_bytes, std::byte* out) const {
    alignas(64) std::array<std::byte, kBlockBytes> block;
    const int64_t row_bytes = inner * element_bytes;
    const int64_t width = width_bytes / element_bytes;
    int64_t held = std::clamp<int64_t>(kBlockBytes / row_bytes, 1, count);
    std::memcpy(block.data(), rows, held * width_bytes);
    for (int64_t row = held; row < count; row += held) {
      combine(block.data(), rows + row * row_bytes, nullptr, block.data(),
              std::min(held, count - row) * width);
    }
    while (held > 1) {
      const int64_t folded = held / 2;
      held -= folded;
      combine(block.data(), block.data() + held * width_bytes, nullptr, block.data(),
              folded * width);
    }
    std::memcpy(out, block.data(), width_bytes);
  }
};

}  // namespace

View add_reduction(Plan& plan, const Instruction& instruction, View input) {
  const Op op = instruction.op == Op::kReduceSum   ? Op::kAdd
                : instruction.op == Op::kReduceMax ? Op::kMax
                                                   : Op::kMul;
  if (!input.is_dense_in(input.memory_order())) input = row_major(plan, input);
  const Axes order = input.memory_order();
  // One pass for each run of reduced axes that are neighbours in memory.
  while (input.shape != instruction.shape) {
    MiddleReduction pass{find_block_kernel(op, input.dtype),
                         static_cast<int64_t>(size_of(input.dtype)), plan.threads()};
    Shape shape = input.shape;
    for (const int64_t axis : order) {
      if (pass.inner == 1 && shape[axis] != instruction.shape[axis]) {
        pass.count *= std::exchange(shape[axis], 1);
      } else {
        (pass.count == 1 ? pass.outer : pass.inner) *= shape[axis];
      }
    }
    View output = plan.allocate(input.dtype, shape, order, instruction.is_constant);
    plan.add({{input}, {output}, pass});
    input = std::move(output);
  }
  return input;
}

}  // namespace shoal::cpu
