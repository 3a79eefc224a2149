#pragma once

#include "worker/backend/gpu/driver.h"

namespace shoal::testing {

// What a driver's libraries do, by the definitions.
void multiply(const gpu::MatMul& product, std::span<void* const> addresses);
void convolve(const gpu::Convolution& convolution, std::span<void* const> addresses);

}  // namespace shoal::testing
