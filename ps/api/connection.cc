#include "ps/api/connection.h"

#include <unistd.h>

#include "ps/api/configs.h"

namespace shoal::api {

std::shared_ptr<Connection> Connection::open(const std::string& address,
                                             const v1::ClientOptions& options) {
  // A forked process has neither the threads nor the right to the sockets, so it lets them be.
  const auto destroy = [](Connection* connection) {
    if (!connection->is_inherited()) delete connection;
  };
  return {with_public_errors([&] { return new Connection(address, options); }), destroy};
}

Connection::Connection(const std::string& address, const v1::ClientOptions& options)
    : process_(::getpid()),
      on_wait_(options.on_wait),
      options_(internal_options(address, options, [this] { while_waiting(); })),
      is_worker_(options.workers > 0),
      watcher_(options_) {
  const auto group =
      is_worker_ ? std::optional(ps::Group{options.workers, options.group}) : std::nullopt;
  calls_.run([&] { servers_ = session_.emplace(options_, group).client().servers(); }, nullptr);
}

Connection::~Connection() {
  calls_.run([&] { end_session(); }, nullptr);
}

std::shared_ptr<Wait> Connection::make_wait(const Entry& entry, int64_t seen_version,
                                            std::optional<v1::Seconds> timeout) const {
  const auto patience =
      timeout ? with_public_errors([&] { return checked_timeout(*timeout); }) : options_.timeout;
  return std::make_shared<Wait>(Wait{.seen = {entry.id, seen_version},
                                     .name = entry.config.name,
                                     .deadline = Wait::Clock::now() + patience});
}

int64_t Connection::await(const std::shared_ptr<Wait>& wait) {
  std::future<int64_t> version = watcher().add(wait);
  try {
    while (on_wait_ && version.wait_for(kWaitInterval) == std::future_status::timeout) on_wait_();
  } catch (...) {
    watcher_.cancel(wait);
    throw;
  }
  return version.get();
}

Watcher& Connection::watcher() {
  require_same_process();
  return watcher_;
}

bool Connection::is_inherited() const { return ::getpid() != process_; }

void Connection::close() {
  if (is_inherited()) return;
  closed_ = true;
  watcher_.close();
  if (!calls_.is_running_here()) calls_.run([&] { end_session(); }, nullptr);
}

void Connection::run_in_turn(const CallQueue::Call& call) {
  require_same_process();
  if (calls_.is_running_here()) {
    throw v1::Error("a client cannot be called while the same thread waits in it");
  }
  calls_.run(call, on_wait_);
}

void Connection::require_same_process() const {
  if (is_inherited()) {
    throw v1::ConnectionError(
        fmt::format("this client belongs to process {}: connect again after a fork", process_));
  }
}

void Connection::while_waiting() {
  if (leave_deadline_) {
    if (Wait::Clock::now() > *leave_deadline_) std::rethrow_exception(closed_error());
    return;
  }
  if (closed_) std::rethrow_exception(closed_error());
  if (on_wait_ && calls_.is_running_here()) on_wait_();
}

void Connection::end_session() {
  if (session_ && is_worker_) {
    leave_deadline_ = Wait::Clock::now() + std::chrono::seconds(2);
    try {
      session_->client().leave();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the cluster may have gone.
    }
  }
  session_.reset();
}

}  // namespace shoal::api
