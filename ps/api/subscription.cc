#include <unistd.h>

#include <stop_token>

#include "ps/api/connection.h"
#include "shoal/parameter.h"

namespace shoal::api {

// What a Subscription and its thread share. The thread's share lasts for ever in a forked process.
struct Follower {
  const pid_t process = ::getpid();
  std::stop_source stop;
  std::mutex mutex;
  std::thread thread;
  bool ended = false;
  std::exception_ptr error;

  void follow(Connection& connection, const Entry& entry, int64_t version,
              const std::function<void(int64_t)>& callback) {
    std::exception_ptr failure;
    try {
      while (!stop.stop_requested()) {
        const auto wait = std::make_shared<Wait>(Wait{{entry.id, version}, entry.config.name});
        std::future<int64_t> next = connection.watcher().add(wait);
        const std::stop_callback on_stop(stop.get_token(),
                                         [&] { connection.watcher().cancel(wait); });
        version = next.get();
        if (!stop.stop_requested()) callback(version);
      }
    } catch (...) {
      if (!stop.stop_requested() && !connection.is_closed()) failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex);
    ended = true;
    error = failure;
  }

  bool is_inherited() const { return ::getpid() != process; }
};

}  // namespace shoal::api

namespace shoal::v1 {

Subscription Parameter::subscribe(std::function<void(int64_t)> callback) const {
  const int64_t seen = version();
  Subscription subscription;
  const auto follower = subscription.follower_ = std::make_shared<api::Follower>();
  const std::scoped_lock lock(follower->mutex);
  follower->thread = std::thread(
      [follower, connection = connection_, entry = entry_, seen, callback = std::move(callback)] {
        follower->follow(*connection, *entry, seen, callback);
      });
  return subscription;
}

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this != &other) {
    cancel();
    follower_ = std::move(other.follower_);
  }
  return *this;
}

void Subscription::cancel() {
  if (!follower_ || follower_->is_inherited()) return;
  follower_->stop.request_stop();
  std::unique_lock lock(follower_->mutex);
  std::thread thread = std::move(follower_->thread);
  lock.unlock();
  if (!thread.joinable()) return;
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

bool Subscription::active() const {
  if (!follower_ || follower_->is_inherited()) return false;
  const std::scoped_lock lock(follower_->mutex);
  return !follower_->ended && !follower_->stop.stop_requested();
}

std::exception_ptr Subscription::error() const {
  if (!follower_ || follower_->is_inherited()) return nullptr;
  const std::scoped_lock lock(follower_->mutex);
  return follower_->error;
}

}  // namespace shoal::v1
