#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace shoal::api {

inline constexpr std::chrono::milliseconds kWaitInterval(20);

// Runs calls from any threads one at a time, in order of arrival. A blocking call runs on its
// caller's thread, which saves two wake-ups. The others run on a thread that the first one starts.
class CallQueue {
 public:
  using Call = std::function<void()>;

  // Finishes the submitted calls.
  ~CallQueue();

  // Calls `on_wait` every kWaitInterval until its turn comes. What that throws withdraws the call.
  void run(const Call& call, const Call& on_wait);
  // `call` must not throw. Blocks while the queue is full.
  void submit(Call call);

  // Whether this thread is inside `run`, so that another call would wait for itself.
  bool is_running_here() const;

 private:
  struct Place {
    Call submitted;          // Either this,
    std::thread::id caller;  // or this.
  };

  void work();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Place> places_;  // The first is running, or about to.
  bool ending_ = false;
  std::thread worker_;
};

}  // namespace shoal::api
