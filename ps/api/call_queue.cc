#include "ps/api/call_queue.h"

#include <algorithm>
#include <exception>

namespace shoal::api {

CallQueue::~CallQueue() {
  {
    const std::scoped_lock lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  if (worker_.joinable()) worker_.join();
}

void CallQueue::run(const Call& call, const Call& on_wait) {
  std::unique_lock lock(mutex_);
  const auto place = places_.insert(places_.end(), Place{.caller = std::this_thread::get_id()});
  std::exception_ptr failure;
  try {
    while (!changed_.wait_for(lock, kWaitInterval, [&] { return place == places_.begin(); })) {
      lock.unlock();
      if (on_wait) on_wait();
      lock.lock();
    }
    lock.unlock();
    call();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  places_.erase(place);
  if (!places_.empty()) changed_.notify_all();
  lock.unlock();
  if (failure) std::rethrow_exception(failure);
}

void CallQueue::submit(Call call) {
  constexpr size_t kMostPending = 1024;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return places_.size() < kMostPending; });
  if (!worker_.joinable()) worker_ = std::thread([this] { work(); });
  places_.push_back({.submitted = std::move(call)});
  changed_.notify_all();
}

bool CallQueue::is_running_here() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::find(places_, std::this_thread::get_id(), &Place::caller) != places_.end();
}

void CallQueue::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return places_.empty() ? ending_ : !!places_.front().submitted; });
    if (places_.empty()) return;
    Call call = std::move(places_.front().submitted);
    lock.unlock();
    call();
    call = nullptr;
    lock.lock();
    places_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace shoal::api
