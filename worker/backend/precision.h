#pragma once

#include <cstdint>

namespace shoal {

// How a device rounds the factors of matrix products and convolutions. With kBfloat16 such a
// factor, and a convolution's result, is stored rounded for all its readers. Arithmetic is
// otherwise float32.
enum class Precision : uint8_t { kFloat32, kTf32, kBfloat16 };

}  // namespace shoal
