#include "ps/codec/compression.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/error.h"

namespace shoal::ps {

Compression make_compression(std::string_view name, std::optional<double> ratio) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "fp16", "bf16", "topk"};
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw InputError("unknown compression '{}': choose from {}", name, fmt::join(kNames, ", "));
  }
  Compression compression{static_cast<Compression::Kind>(found - kNames.begin())};
  if (!ratio) return compression;
  if (compression.kind != Compression::Kind::kTopK) {
    throw InputError("compression '{}' takes no ratio", name);
  }
  if (!(*ratio > 0 && *ratio <= 1)) {
    throw InputError("the ratio of 'topk' must be above 0 and at most 1, not {}", *ratio);
  }
  compression.ratio = *ratio;
  return compression;
}

}  // namespace shoal::ps
