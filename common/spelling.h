#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace shoal {

// The lower-case name in `known` that `typed` is probably a misspelling of, if there is one.
std::optional<std::string_view> nearest_name(std::string_view typed,
                                             std::span<const std::string_view> known);

}  // namespace shoal
