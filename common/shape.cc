#include "common/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.h"

namespace shoal {

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  // Zeros are left out of the limit, so that every part of an accepted shape is accepted too.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw InputError("shape {} has a negative dimension", to_string(shape));
    if (size > kMaxElements / count) throw InputError("shape {} is too large", to_string(shape));
    count *= std::max<int64_t>(size, 1);
    empty |= size == 0;
  }
  return empty ? 0 : count;
}

std::string to_string(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace shoal
