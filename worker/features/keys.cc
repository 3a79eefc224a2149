#include "worker/features/keys.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shoal {

KeyHasher::KeyHasher(std::string_view name_space)
    : seed_(XXH3_64bits(name_space.data(), name_space.size())) {}

int64_t KeyHasher::operator()(std::string_view id) const {
  const auto key = static_cast<int64_t>(XXH3_64bits_withSeed(id.data(), id.size(), seed_));
  return key == kPaddingKey ? 1 : key;
}

}  // namespace shoal
