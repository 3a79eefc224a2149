#pragma once

#include <cstdint>
#include <span>

namespace shoal {

// Floating-point numbers of 16 bits, held as their bit patterns.
enum class HalfFormat : uint8_t { kFloat16, kBfloat16 };

// What becomes of a finite value that is too large for the format.
enum class HalfOverflow : uint8_t {
  kInfinity,  // As in IEEE 754, NumPy and PyTorch.
  kSaturate,  // The largest finite value of that sign.
};

// The conversions are vectorised for the processor that runs them, and take any alignment. The
// target holds at least as many elements as the source, and does not overlap it. Infinities and
// NaNs stay what they are.

// Rounds to nearest, ties to even.
void to_half(HalfFormat format, std::span<const float> values, std::span<uint16_t> halves,
             HalfOverflow overflow = HalfOverflow::kInfinity);
// Exact.
void from_half(HalfFormat format, std::span<const uint16_t> halves, std::span<float> values);

// Of the finite values; zero if there are none.
float largest_magnitude(std::span<const float> values);

constexpr float largest_half(HalfFormat format) {
  return format == HalfFormat::kFloat16 ? 65504.0F : 0x1.FEp127F;
}

}  // namespace shoal
