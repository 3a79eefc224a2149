#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "ps/client/standing_client.h"

namespace shoal::api {

// A wish to hear of a version of a parameter above the one seen.
struct Wait {
  using Clock = std::chrono::steady_clock;

  ps::SeenVersion seen;
  std::string name;
  Clock::time_point deadline = Clock::time_point::max();
  std::promise<int64_t> version{};
};

// Serves any number of waits with one thread and one connection of its own, both made at the first
// wait. Any thread may call it.
class Watcher {
 public:
  explicit Watcher(const ps::ClientOptions& options);
  ~Watcher();

  // The servers are asked at least once, even if the deadline has passed.
  std::future<int64_t> add(const std::shared_ptr<Wait>& wait);
  // These two end waits with ConnectionError.
  void cancel(const std::shared_ptr<Wait>& wait);
  void close();

 private:
  using Waits = std::vector<std::shared_ptr<Wait>>;
  struct Interruption {};

  void work();
  std::optional<std::vector<int64_t>> ask();
  void interrupt_if_outdated();
  void settle(const std::optional<std::vector<int64_t>>& versions, const std::exception_ptr& error);

  ps::ClientOptions options_;
  // Only the thread touches these two.
  std::optional<ps::StandingClient> client_;
  Waits asked_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Waits waits_;
  bool has_new_wait_ = false;
  bool closed_ = false;
  std::thread thread_;
};

std::exception_ptr closed_error();

}  // namespace shoal::api
