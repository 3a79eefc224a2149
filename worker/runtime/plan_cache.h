#pragma once

#include <algorithm>
#include <list>
#include <utility>

namespace shoal {

// The few most recently used plans, each of which holds its own working memory. A reference lasts
// until the next call. Not thread-safe.
template <typename Key, typename Plan>
class PlanCache {
 public:
  template <typename Make>
  Plan& get(const Key& key, const Make& make) {
    const auto found = std::ranges::find(plans_, key, &std::pair<Key, Plan>::first);
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      if (plans_.size() == kCapacity) plans_.pop_back();
      plans_.emplace_front(key, make());
    }
    return plans_.front().second;
  }

 private:
  static constexpr size_t kCapacity = 4;
  std::list<std::pair<Key, Plan>> plans_;
};

}  // namespace shoal
