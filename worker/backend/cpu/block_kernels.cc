#include "worker/backend/cpu/block_kernels.h"

#include "worker/backend/cpu/block_loop.h"

namespace shoal::cpu {
namespace {

template <typename T>
BlockKernel portable_kernel(Op op) {
  return with_constant_op(op, []<Op kOp>() -> BlockKernel { return apply_to_block<kOp, T>; });
}

}  // namespace

BlockKernel find_block_kernel(Op op, DType dtype) {
  if (dtype == DType::kFloat32) return find_float_kernel(op);
  if (dtype == DType::kFloat64) return portable_kernel<double>(op);
  // A sum of narrower integers, as a scatter makes, is the same whether or not they are signed.
  if (size_of(dtype) == 1) return portable_kernel<uint8_t>(op);
  if (size_of(dtype) == 2) return apply_to_block<Op::kAdd, uint16_t>;
  if (size_of(dtype) == 4) return apply_to_block<Op::kAdd, uint32_t>;
  return portable_kernel<int64_t>(op);
}

}  // namespace shoal::cpu
