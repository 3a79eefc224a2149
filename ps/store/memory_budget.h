#pragma once

#include <cstdint>
#include <functional>

namespace shoal::ps {

// Decides whether a store may grow.
class MemoryBudget {
 public:
  // Without `available`, it grants everything.
  explicit MemoryBudget(std::function<int64_t()> available);

  // How many of `wanted` more bytes a store that takes `used` may have.
  int64_t grant(int64_t used, int64_t wanted);

 private:
  int64_t limit_ = INT64_MAX;
  std::function<int64_t()> available_;
  int64_t reserve_ = 0;  // Left for messages, checkpoints and other processes.
  int64_t cleared_ = 0;  // Up to this use, `available_` need not be asked again.
};

}  // namespace shoal::ps
