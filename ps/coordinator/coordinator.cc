#include "ps/coordinator/coordinator.h"

#include <fmt/ranges.h>

#include "common/error.h"

namespace shoal::ps {
namespace {

using std::ranges::all_of;

constexpr size_t kMaxEarlyClients = 4096;

// Ranks belong to whoever joined under them.
template <typename Members>
auto& sender_of(const Message& message, std::string_view role, int rank, Members& members) {
  check_rank(role, rank, members.size());
  if (!members[rank].joined() || members[rank].join->peer != message.peer) {
    throw PeerError("the sender has not joined as {} {}", role, rank);
  }
  return members[rank];
}

}  // namespace

Coordinator::Coordinator(int workers, int servers, std::chrono::milliseconds timeout)
    : timeout_(timeout), last_client_(workers) {
  // A job whose workers keep all the parameters has no server.
  if (workers < 0 || servers < (workers > 0 ? 0 : 1) || servers > kShardCount) {
    throw InputError("a cluster cannot have {} workers and {} servers: it needs 1 to {} servers",
                     workers, servers, kShardCount);
  }
  workers_.resize(workers);
  servers_.resize(servers);
}

Outbox Coordinator::start(net::Time now) {
  join_deadline_ = now + timeout_;
  // So that clients of an earlier cluster at the same addresses are refused.
  epoch_ = now.time_since_epoch().count();
  return {};
}

template <typename Other>
void Coordinator::handle(const Message&, const Other&, Outbox&) {
  throw PeerError("this is the coordinator, and the message is not for it");
}

Outbox Coordinator::receive(Message message, net::Time) {
  Outbox out;
  try {
    std::visit([&](const auto& body) { handle(message, body, out); }, message.body);
  } catch (const Error& error) {
    out.push_back(reply(message, to_failure(error)));
  }
  return out;
}

net::Time Coordinator::deadline() const {
  const bool formed = all_of(workers_, &Member::joined) && servers_ready();
  return formed ? net::kNever : join_deadline_;
}

Outbox Coordinator::tick(net::Time now) {
  if (now < deadline()) return {};
  std::vector<std::string> missing;
  const bool welcomed = all_of(servers_, &Member::joined);
  for (size_t rank = 0; rank < servers_.size(); ++rank) {
    const bool present = welcomed ? servers_[rank].ready : servers_[rank].joined();
    if (!present) missing.push_back(fmt::format("server {}", rank));
  }
  for (size_t rank = 0; rank < workers_.size(); ++rank) {
    if (!workers_[rank].joined()) missing.push_back(fmt::format("worker {}", rank));
  }
  throw TimeoutError("the coordinator waited {} s for {} to join", in_seconds(timeout_),
                     fmt::join(missing, ", "));
}

Outbox Coordinator::stop() {
  Outbox out;
  shut_down(out);
  return out;
}

void Coordinator::shut_down(Outbox& out) {
  finished_ = true;
  for (const Member& server : servers_) {
    if (server.joined()) out.push_back({.peer = server.join->peer, .body = Shutdown{}});
  }
}

bool Coordinator::servers_ready() const { return all_of(servers_, &Member::ready); }

int Coordinator::rank_for_server(const Message& message, int wish) const {
  if (wish >= 0) return wish;
  // Ranks fill from the lowest, so a repeated request meets its own before a free one.
  const auto found = std::ranges::find_if(servers_, [&](const Member& server) {
    return !server.joined() || server.join->peer == message.peer;
  });
  if (found == servers_.end()) throw PeerError("the cluster has its {} servers", servers_.size());
  return static_cast<int>(found - servers_.begin());
}

void Coordinator::admit_client(const Message& message, Outbox& out) {
  if (servers_ready()) return welcome(message, ++last_client_, out);
  if (early_clients_.size() == kMaxEarlyClients) early_clients_.pop_front();
  early_clients_.push_back(message);
}

void Coordinator::handle(const Message& message, const Join& join, Outbox& out) {
  if (join.as == Join::As::kClient) return admit_client(message, out);
  const bool is_server = join.as == Join::As::kServer;
  if (!is_server && workers_.empty()) throw PeerError("this is a standing cluster, not a job");
  const std::string_view role = is_server ? "server" : "worker";
  std::vector<Member>& members = is_server ? servers_ : workers_;
  const int rank = is_server ? rank_for_server(message, join.rank) : join.rank;
  check_rank(role, rank, members.size());
  Member& member = members[rank];
  if (member.joined()) {
    if (member.join->peer == message.peer) return;
    throw PeerError("another process has already joined as {} {}", role, rank);
  }
  if (is_server && join.address.empty()) throw PeerError("a server must give its address");
  member.join = message;
  if (is_server && all_of(servers_, &Member::joined)) {
    for (size_t i = 0; i < servers_.size(); ++i) welcome(*servers_[i].join, i, out);
  }
  if (!is_server && servers_ready()) welcome(message, rank + 1, out);
}

void Coordinator::handle(const Message& message, const Ready& ready, Outbox& out) {
  Member& server = sender_of(message, "server", ready.server, servers_);
  if (std::exchange(server.ready, true) || !servers_ready()) return;
  for (size_t rank = 0; rank < workers_.size(); ++rank) {
    if (workers_[rank].joined()) welcome(*workers_[rank].join, rank + 1, out);
  }
  for (const Message& join : std::exchange(early_clients_, {})) admit_client(join, out);
}

void Coordinator::handle(const Message& message, const Gather& gather, Outbox& out) {
  Member& worker = sender_of(message, "worker", gather.worker, workers_);
  check_frame_count(message, 1);
  if (gather.round < round_) return;
  if (gather.round > round_) throw PeerError("gather {} has not begun", gather.round);
  worker.gather = message;
  close_round(out);
}

void Coordinator::handle(const Message& message, const Leave& leave, Outbox& out) {
  sender_of(message, "worker", leave.worker, workers_).left = true;
  out.push_back(reply(message, Done{}));
  close_round(out);
  if (all_of(workers_, &Member::left)) shut_down(out);
}

void Coordinator::handle(const Message& message, const Shutdown&, Outbox& out) {
  if (!workers_.empty()) throw PeerError("this is a job, which ends when its workers do");
  out.push_back(reply(message, Done{}));
  shut_down(out);
}

void Coordinator::handle(const Message& message, const Probe&, Outbox& out) {
  Absent absent;
  const bool gathering =
      std::ranges::any_of(workers_, [](auto& it) { return it.gather.has_value(); });
  for (int rank = 0; gathering && rank < std::ssize(workers_); ++rank) {
    if (!workers_[rank].gather) absent.workers.push_back(rank);
  }
  out.push_back(reply(message, std::move(absent)));
}

// Answering a failure could start an endless exchange.
void Coordinator::handle(const Message&, const Failure&, Outbox&) {}

void Coordinator::welcome(const Message& join, uint64_t number, Outbox& out) const {
  Welcome welcome =
      formed_.value_or(Welcome{.workers = static_cast<int>(workers_.size()),
                               .owners = spread_shards(static_cast<int>(servers_.size())),
                               .epoch = epoch_});
  welcome.number = number;
  for (const Member& server : servers_) {
    welcome.servers.push_back(std::get<Join>(server.join->body).address);
  }
  out.push_back(reply(join, std::move(welcome)));
}

// Answers the open round if it is complete, or never can be.
void Coordinator::close_round(Outbox& out) {
  Body result = Done{};
  std::vector<net::Frame> parts;
  if (const auto gone = std::ranges::find_if(workers_, &Member::left); gone != workers_.end()) {
    result = Failure{.text = fmt::format("worker {} has left", gone - workers_.begin())};
  } else {
    for (const Member& worker : workers_) {
      if (!worker.gather) return;
      parts.push_back(worker.gather->data[0]);
    }
    ++round_;
  }
  for (Member& worker : workers_) {
    if (worker.gather) out.push_back(reply(*worker.gather, result, parts));
    worker.gather.reset();
  }
}

}  // namespace shoal::ps
