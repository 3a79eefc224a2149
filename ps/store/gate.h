#pragma once

#include <mutex>

namespace shoal::ps {

// Keeps a store's changes and its snapshots' reads apart. Unlike a mutex alone, it lets a waiting
// thread in before one that has just left, so a snapshot cannot starve a step.
class Gate {
 public:
  [[nodiscard]] std::unique_lock<std::mutex> enter() {
    const std::lock_guard next(queue_);
    return std::unique_lock(inside_);
  }

 private:
  std::mutex queue_;
  std::mutex inside_;
};

}  // namespace shoal::ps
