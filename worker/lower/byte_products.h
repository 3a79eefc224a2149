#pragma once

#include "worker/lower/rule.h"

// Float32 holds the sum of this many products of bytes exactly.
inline constexpr int64_t kExactTerms = 256;

// Products of quantised tensors in the processor's 8-bit instructions. Each returns nothing unless
// the options allow that, `x` has one zero point, and the weights are constant int8 around zero.
namespace shoal::lowering {

// Bytes, and what is taken from them and what they are then multiplied by. Those may be empty.
struct Quantized {
  Value bytes;
  Value zero;
  Value scale;
};

// The int32 sums, with no scales, if they are sure to be exact. Without a window it is a matrix
// product.
Value integer_product(const Call& call, const Quantized& x, const Quantized& weights,
                      const Window* window = nullptr);

// The same for floats that have just been dequantised, as a float.
Value dequantized_product(const Call& call, Value x, Value weights, const Window* window = nullptr);

}  // namespace shoal::lowering
