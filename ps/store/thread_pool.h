#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace shoal::ps {

// Threads that sleep between jobs. OpenMP's spin instead, on cores that the workers need.
class ThreadPool {
 public:
  // `threads` includes the caller's.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls `task(i)` for each i below `count`, starting in order, and returns when all have ended.
  // Rethrows an exception of one of them. For one caller at a time.
  void run(size_t count, const std::function<void(size_t)>& task);

 private:
  void work(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable drained_;
  const std::function<void(size_t)>* task_ = nullptr;
  size_t count_ = 0;
  size_t next_ = 0;
  size_t running_ = 0;
  std::exception_ptr error_;
  bool stopping_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace shoal::ps
