#pragma once

#include <sys/types.h>

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <type_traits>

#include "ps/api/call_queue.h"
#include "ps/api/failures.h"
#include "ps/api/session.h"
#include "ps/api/watcher.h"
#include "shoal/options.h"

namespace shoal::api {

// What a Client and its handles share: a Session, and the threads' way to it. It throws only public
// errors. A task is a function of `Session&`, and must not own the connection.
class Connection {
 public:
  static std::shared_ptr<Connection> open(const std::string& address,
                                          const v1::ClientOptions& options);
  ~Connection();

  template <typename Task>
  auto run(Task task) {
    std::promise<std::invoke_result_t<Task, Session&>> result;
    run_in_turn([&] { fulfil(result, task); });
    return result.get_future().get();
  }

  template <typename Task>
  auto submit(Task task) {
    require_same_process();
    const auto result = std::make_shared<std::promise<std::invoke_result_t<Task, Session&>>>();
    auto future = result->get_future();
    calls_.submit([this, result, task = std::move(task)]() mutable { fulfil(*result, task); });
    return future;
  }

  // A wait with the client's timeout, if it is given none.
  std::shared_ptr<Wait> make_wait(const Entry& entry, int64_t seen_version,
                                  std::optional<v1::Seconds> timeout) const;
  int64_t await(const std::shared_ptr<Wait>& wait);
  Watcher& watcher();

  int servers() const { return servers_; }
  bool is_closed() const { return closed_; }
  bool is_inherited() const;
  void close();

 private:
  Connection(const std::string& address, const v1::ClientOptions& options);

  template <typename Result, typename Task>
  void fulfil(std::promise<Result>& result, Task& task) {
    try {
      if (closed_) std::rethrow_exception(closed_error());
      if constexpr (std::is_void_v<Result>) {
        task(*session_);
        result.set_value();
      } else {
        result.set_value(task(*session_));
      }
    } catch (...) {
      result.set_exception(public_error());
    }
  }

  void run_in_turn(const CallQueue::Call& call);
  void require_same_process() const;
  void while_waiting();
  void end_session();

  const pid_t process_;
  const std::function<void()> on_wait_;
  const ps::ClientOptions options_;
  const bool is_worker_;
  int servers_ = 0;
  std::atomic<bool> closed_ = false;
  // These two belong to the call whose turn it is.
  std::optional<Wait::Clock::time_point> leave_deadline_;
  std::optional<Session> session_;
  Watcher watcher_;
  CallQueue calls_;
};

}  // namespace shoal::api
