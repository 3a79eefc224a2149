#include "ps/store/thread_pool.h"

#include <utility>

namespace shoal::ps {

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) {
    helpers_.emplace_back([this] {
      std::unique_lock lock(mutex_);
      while (!stopping_) {
        work(lock);
        posted_.wait(lock, [this] { return stopping_ || next_ < count_; });
      }
    });
  }
}

ThreadPool::~ThreadPool() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  posted_.notify_all();
}

void ThreadPool::run(size_t count, const std::function<void(size_t)>& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  for (size_t i = 1; i < count && i <= helpers_.size(); ++i) posted_.notify_one();
  work(lock);
  drained_.wait(lock, [this] { return running_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::work(std::unique_lock<std::mutex>& lock) {
  while (next_ < count_) {
    const size_t index = next_++;
    ++running_;
    lock.unlock();
    std::exception_ptr error;
    try {
      (*task_)(index);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) error_ = error;
    --running_;
  }
  if (running_ == 0) drained_.notify_one();
}

}  // namespace shoal::ps
