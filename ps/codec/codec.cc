#include "ps/codec/codec.h"

#include <array>
#include <cmath>
#include <limits>

#include "common/error.h"
#include "common/half.h"

namespace shoal::ps {
namespace {

// The numbers are on the wire.
enum class Packing : uint64_t { kFloats = 0, kScaledFloat16 = 1, kBfloat16 = 2, kNonZeros = 3 };

struct Preamble {
  Packing packing;
  uint64_t count;
};

struct NonZero {
  uint32_t index;
  float value;
};

// The elements that share a scale in float16.
constexpr size_t kScaledBlock = 1024;

size_t block_count(size_t count) { return (count + kScaledBlock - 1) / kScaledBlock; }

size_t scaled_bytes(size_t count) {
  return block_count(count) * sizeof(float) + count * sizeof(uint16_t);
}

// A frame, and the place of the `bytes` that follow its preamble.
template <typename T>
std::pair<net::Frame, T*> start_frame(Preamble preamble, size_t bytes,
                                      const net::Allocator& allocator) {
  auto [frame, memory] = net::Frame::allocate<std::byte>(sizeof(Preamble) + bytes, allocator);
  return {std::move(frame), reinterpret_cast<T*>(new (memory.data()) Preamble(preamble) + 1)};
}

net::Frame pack_floats(std::span<const float> values, const net::Allocator& allocator) {
  auto [frame, floats] =
      start_frame<float>({Packing::kFloats, values.size()}, values.size_bytes(), allocator);
  std::ranges::copy(values, floats);
  return std::move(frame);
}

// Each block is divided by the power of two that puts its largest value at the top of float16's
// range. That is exact, and saves large gradients from overflow and small ones from underflow.
net::Frame pack_float16(std::span<const float> values, const net::Allocator& allocator) {
  auto [frame, scales] = start_frame<float>({Packing::kScaledFloat16, values.size()},
                                            scaled_bytes(values.size()), allocator);
  auto* halves = reinterpret_cast<uint16_t*>(scales + block_count(values.size()));
  std::array<float, kScaledBlock> scaled;
  for (size_t at = 0; at < values.size(); at += kScaledBlock) {
    const auto block = values.subspan(at, std::min(kScaledBlock, values.size() - at));
    int exponent = 0;
    std::frexp(largest_magnitude(block), &exponent);
    const float scale = std::ldexp(1.0F, std::max(exponent - 16, -126));
    const float inverse = 1 / scale;
    for (size_t i = 0; i < block.size(); ++i) scaled[i] = block[i] * inverse;
    to_half(HalfFormat::kFloat16, {scaled.data(), block.size()}, {halves + at, block.size()},
            HalfOverflow::kSaturate);
    scales[at / kScaledBlock] = scale;
  }
  return std::move(frame);
}

void unpack_float16(const net::Frame& body, std::span<float> values) {
  const auto halves = body.as<uint16_t>().last(values.size());
  for (size_t at = 0; at < values.size(); at += kScaledBlock) {
    const auto block = values.subspan(at, std::min(kScaledBlock, values.size() - at));
    from_half(HalfFormat::kFloat16, halves.subspan(at, block.size()), block);
    const float scale = body.as<float>()[at / kScaledBlock];
    for (float& value : block) value *= scale;
  }
}

net::Frame pack_bfloat16(std::span<const float> values, const net::Allocator& allocator) {
  auto [frame, halves] = start_frame<uint16_t>({Packing::kBfloat16, values.size()},
                                               values.size() * sizeof(uint16_t), allocator);
  to_half(HalfFormat::kBfloat16, values, {halves, values.size()}, HalfOverflow::kSaturate);
  return std::move(frame);
}

net::Frame pack_non_zeros(std::span<const float> values, const net::Allocator& allocator) {
  const size_t bytes = (values.size() - std::ranges::count(values, 0.0F)) * sizeof(NonZero);
  if (bytes >= values.size_bytes() || values.size() > std::numeric_limits<uint32_t>::max()) {
    return pack_floats(values, allocator);
  }
  auto [frame, next] = start_frame<NonZero>({Packing::kNonZeros, values.size()}, bytes, allocator);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0) *next++ = {static_cast<uint32_t>(i), values[i]};
  }
  return std::move(frame);
}

void unpack_non_zeros(const net::Frame& body, std::span<float> values) {
  std::ranges::fill(values, 0.0F);
  for (const auto [index, value] : body.as<NonZero>()) {
    if (index >= values.size()) {
      throw PeerError("compressed values name element {} of {}", index, values.size());
    }
    values[index] = value;
  }
}

}  // namespace

net::Frame encode_values(Compression::Kind kind, std::span<const float> values,
                         const net::Allocator& allocator) {
  switch (kind) {  // clang-format off
    case Compression::Kind::kFloat16: return pack_float16(values, allocator);
    case Compression::Kind::kBfloat16: return pack_bfloat16(values, allocator);
    case Compression::Kind::kTopK: return pack_non_zeros(values, allocator);
    case Compression::Kind::kNone: break;
  }  // clang-format on
  return pack_floats(values, allocator);
}

void decode_values(const net::Frame& frame, std::span<float> values) {
  if (frame.size() < sizeof(Preamble)) throw PeerError("compressed values are cut short");
  const auto [packing, count] = frame.as<Preamble>().front();
  if (count != values.size()) {
    throw PeerError("{} compressed values came instead of {}", count, values.size());
  }
  const net::Frame body = frame.slice(sizeof(Preamble), frame.size() - sizeof(Preamble));
  if (packing == Packing::kFloats && body.size() == values.size_bytes()) {
    std::ranges::copy(body.as<float>(), values.begin());
  } else if (packing == Packing::kScaledFloat16 && body.size() == scaled_bytes(count)) {
    unpack_float16(body, values);
  } else if (packing == Packing::kBfloat16 && body.size() == count * sizeof(uint16_t)) {
    from_half(HalfFormat::kBfloat16, body.as<uint16_t>(), values);
  } else if (packing == Packing::kNonZeros && body.size() % sizeof(NonZero) == 0) {
    unpack_non_zeros(body, values);
  } else {
    throw PeerError("{} bytes do not hold {} compressed values", body.size(), count);
  }
}

}  // namespace shoal::ps
