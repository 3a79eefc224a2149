#pragma once

#include <cstdint>

namespace shoal {

// How a device rounds the factors of matrix products and convolutions. Sums, all other arithmetic,
// weights and optimizer state are float32 in each.
enum class Precision : uint8_t { kFloat32, kTf32, kBfloat16 };

}  // namespace shoal
