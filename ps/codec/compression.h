#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shoal::ps {

// How gradients travel to the servers, which always sum and apply them in float32.
struct Compression {
  enum class Kind : uint8_t { kNone, kFloat16, kBfloat16, kTopK };

  Kind kind = Kind::kNone;
  double ratio = 0.01;  // For top-k: the share of a gradient's elements or rows that is sent.

  bool operator==(const Compression&) const = default;
};

// From "none", "fp16", "bf16" or "topk". Throws InputError for another name, and for a ratio that
// is outside (0, 1] or is not for top-k.
Compression make_compression(std::string_view name, std::optional<double> ratio = std::nullopt);

}  // namespace shoal::ps
