#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace shoal {

// Dimensions, outermost first. A scalar has none.
using Shape = std::vector<int64_t>;

// Throws InputError for a negative dimension or more than 2^48 elements, so that sizes in bytes
// never overflow.
int64_t element_count(std::span<const int64_t> shape);

// "[2, 3]".
std::string to_string(std::span<const int64_t> shape);

}  // namespace shoal
