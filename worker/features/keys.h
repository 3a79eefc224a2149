#pragma once

#include <cstdint>
#include <string_view>

namespace shoal {

// Fills the unused places of a list. No id has this key, or this row of a vocabulary.
inline constexpr int64_t kPaddingKey = 0;

// Turns the ids of one namespace into table keys. This is a permanent format:
// XXH3_64(text, seed = XXH3_64(namespace)) as int64, with 1 in place of 0.
class KeyHasher {
 public:
  explicit KeyHasher(std::string_view name_space);
  int64_t operator()(std::string_view id) const;

 private:
  uint64_t seed_;
};

}  // namespace shoal
