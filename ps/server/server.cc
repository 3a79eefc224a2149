#include "ps/server/server.h"

#include "common/error.h"

namespace shoal::ps {

Outbox Server::start(net::Time now) {
  join_deadline_ = now + options_.timeout;
  const Join join{Join::As::kServer, options_.rank, options_.listen_address};
  return {{.peer = options_.coordinator_address, .body = join}};
}

Outbox Server::tick(net::Time now) {
  if (service_) return service_->tick(now);
  const double seconds = in_seconds(options_.timeout);
  const std::string name =
      options_.rank < 0 ? "the server" : fmt::format("server {}", options_.rank);
  if (cluster_) throw TimeoutError("{} waited {} s to hear from the other servers", name, seconds);
  throw TimeoutError("{} waited {} s for the coordinator at {} to send the shard map", name,
                     seconds, options_.coordinator_address);
}

Outbox Server::stop() {
  finished_ = true;
  return {};
}

Outbox Server::receive(Message message, net::Time now) {
  const bool is_from_coordinator = message.peer == options_.coordinator_address;
  if (const auto* failure = std::get_if<Failure>(&message.body)) {
    if (is_from_coordinator) throw_failure(*failure, "the coordinator");
    if (cluster_ && message.peer == cluster_->servers[0]) throw_failure(*failure, "server 0");
    return {};
  }
  if (message.is<Shutdown>() && is_from_coordinator) return stop();
  const bool is_about_forming =
      message.is<Ready>() || (message.is<Welcome>() && is_from_coordinator);
  if (service_) return is_about_forming ? Outbox{} : service_->receive(std::move(message), now);
  if (message.is<Disconnected>()) return {};
  if (!is_about_forming) return {reply(message, Failure{.text = "the cluster has not formed yet"})};
  Outbox out;
  form(message, out);
  return out;
}

// The lead is ready only when it can reach the others, which it does by answering them.
void Server::form(const Message& message, Outbox& out) {
  if (const auto* ready = std::get_if<Ready>(&message.body)) {
    if (ready->server > 0 && ready->server < kShardCount) peers_[ready->server] = message.peer;
  } else if (!cluster_) {
    cluster_ = std::get<Welcome>(message.body);
    options_.rank = static_cast<int>(cluster_->number);
    check_rank("server", options_.rank, cluster_->servers.size());
  }
  if (!cluster_) return;
  if (options_.rank != 0) {
    peers_ = {{0, cluster_->servers[0]}};
    out.push_back({.peer = cluster_->servers[0], .body = Ready{options_.rank}});
  } else {
    peers_.erase(peers_.lower_bound(static_cast<int>(cluster_->servers.size())), peers_.end());
    if (peers_.size() + 1 < cluster_->servers.size()) return;
  }
  copy_.emplace(*cluster_, options_.rank, host_.store_options(options_));
  service_ = std::make_unique<Service>(*cluster_, peers_, options_, host_, *copy_);
  out.push_back({.peer = options_.coordinator_address, .body = Ready{options_.rank}});
}

}  // namespace shoal::ps
