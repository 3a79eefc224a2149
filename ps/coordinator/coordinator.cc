#include "ps/coordinator/coordinator.h"

#include <fmt/ranges.h>

#include "common/error.h"

namespace shoal::ps {
namespace {

using std::ranges::all_of;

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
    : timeout_(timeout) {
  if (workers < 1 || servers < 1 || servers > kShardCount) {
    throw InputError("a job needs at least 1 worker and 1 to {} servers, not {} and {}",
                     kShardCount, workers, servers);
  }
  workers_.resize(workers);
  servers_.resize(servers);
}

Outbox Coordinator::start(net::Time now) {
  join_deadline_ = now + timeout_;
  return {};
}

template <typename Other>
void Coordinator::handle(const Message&, const Other&, Outbox&) {
  throw PeerError("this is the coordinator, and the message is not for it");
}

Outbox Coordinator::receive(const Message& message) {
  Outbox out;
  try {
    std::visit([&](const auto& body) { handle(message, body, out); }, message.body);
  } catch (const Error& error) {
    out.push_back(reply(message, to_failure(error)));
  }
  return out;
}

net::Time Coordinator::deadline() const {
  const bool formed = all_of(workers_, &Member::joined) && all_of(servers_, &Member::ready);
  return formed ? net::kNever : join_deadline_;
}

void Coordinator::check_deadline(net::Time now) const {
  if (now < deadline()) return;
  std::vector<std::string> missing;
  const bool welcomed = all_of(servers_, &Member::joined);
  for (size_t rank = 0; rank < servers_.size(); ++rank) {
    const bool present = welcomed ? servers_[rank].ready : servers_[rank].joined();
    if (!present) missing.push_back(fmt::format("server {}", rank));
  }
  for (size_t rank = 0; rank < workers_.size(); ++rank) {
    if (!workers_[rank].joined()) missing.push_back(fmt::format("worker {}", rank));
  }
  throw TimeoutError("the coordinator waited {} s for {} to join", timeout_.count() / 1000.0,
                     fmt::join(missing, ", "));
}

bool Coordinator::finished() const { return all_of(workers_, &Member::left); }

void Coordinator::handle(const Message& message, const Join& join, Outbox& out) {
  const std::string_view role = join.is_server ? "server" : "worker";
  std::vector<Member>& members = join.is_server ? servers_ : workers_;
  check_rank(role, join.rank, members.size());
  Member& member = members[join.rank];
  if (member.joined()) {
    if (member.join->peer == message.peer) return;
    throw PeerError("another process has already joined as {} {}", role, join.rank);
  }
  if (join.is_server && join.address.empty()) throw PeerError("a server must give its address");
  member.join = message;
  if (join.is_server && all_of(servers_, &Member::joined)) {
    for (const Member& server : servers_) welcome(server, out);
  }
  if (!join.is_server && all_of(servers_, &Member::ready)) welcome(member, out);
}

void Coordinator::handle(const Message& message, const Ready& ready, Outbox& out) {
  Member& server = sender_of(message, "server", ready.server, servers_);
  if (std::exchange(server.ready, true) || !all_of(servers_, &Member::ready)) return;
  for (const Member& worker : workers_) {
    if (worker.joined()) welcome(worker, out);
  }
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
  if (!finished()) return;
  for (const Member& server : servers_) {
    if (server.joined()) out.push_back({.peer = server.join->peer, .body = Shutdown{}});
  }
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

void Coordinator::welcome(const Member& member, Outbox& out) const {
  Welcome welcome{.workers = static_cast<int>(workers_.size()),
                  .owners = spread_shards(static_cast<int>(servers_.size())),
                  .epoch = 1};  // A job keeps its first members.
  for (const Member& server : servers_) {
    welcome.servers.push_back(std::get<Join>(server.join->body).address);
  }
  out.push_back(reply(*member.join, std::move(welcome)));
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
