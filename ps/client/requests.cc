#include "ps/client/requests.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ps/protocol/role.h"

namespace shoal::ps {
namespace {

constexpr std::chrono::milliseconds kRollCallPatience{1000};

}  // namespace

std::string Requests::name_of(const std::string& address) const {
  if (address == coordinator_) return "the coordinator at " + address;
  const auto server = std::ranges::find(servers_, address);
  if (server == servers_.end()) return address;
  return fmt::format("server {} at {}", server - servers_.begin(), address);
}

bool Requests::awaits_coordinator() const {
  return !pending_.empty() && pending_.begin()->first.second == coordinator_;
}

// The servers do without the coordinator, but not without one another.
void Requests::check_connections(const std::string& peer) const {
  for (const std::string& lost : lost_) {
    if ((lost == coordinator_) == (peer == coordinator_)) {
      throw PeerError("the connection to {} has ended", name_of(lost));
    }
  }
}

void Requests::open(Message request, Expectation expectation, bool in_chunks, net::Time now,
                    Outbox& out) {
  check_connections(request.peer);
  Key key{request.id, request.peer};
  deadline_ = now + timeout_ + expectation.patience;
  Request pending{std::move(expectation)};
  if (in_chunks) {
    pending.outflow.emplace(std::move(request), out);
  } else {
    out.push_back(std::move(request));
  }
  if (pending.expectation.on_reply || (in_chunks && !pending.outflow->done())) {
    pending_.emplace(std::move(key), std::move(pending));
  }
}

void Requests::receive(Message message, net::Time now, Outbox& out) {
  if (message.is<Disconnected>()) {
    lost_.insert(message.peer);
    return check_connections(awaits_coordinator() ? coordinator_ : "");
  }
  if (const auto* absent = std::get_if<Absent>(&message.body)) return note_answer(message, *absent);
  if (const auto* failure = std::get_if<Failure>(&message.body)) {
    // Id 0 answers a message that the peer could not read.
    if (message.id != 0 && message.id <= last_abandoned_) return;
    throw_failure(*failure, name_of(message.peer));
  }
  const auto found = pending_.find({message.id, message.peer});
  if (found == pending_.end()) return;
  roll_call_.reset();
  deadline_ = now + timeout_;
  if (advance(found->second, std::move(message), out)) pending_.erase(found);
}

// Returns whether the request is over.
bool Requests::advance(Request& request, Message message, Outbox& out) {
  const OnReply& on_reply = request.expectation.on_reply;
  if (const auto* credit = std::get_if<Credit>(&message.body)) {
    if (request.outflow) request.outflow->credit(*credit, out);
    return !on_reply && request.outflow->done();
  }
  if (!on_reply) return false;
  if (!message.is<Chunk>() && message.sizes.empty()) {
    on_reply(message);
    return true;
  }
  if (!request.inflow) request.inflow.emplace(request.expectation.sink);
  const std::optional<Message> whole = request.inflow->add(std::move(message), out);
  if (whole) on_reply(*whole);
  return whole.has_value();
}

void Requests::note_answer(const Message& message, const Absent& absent) {
  if (!roll_call_ || roll_call_->silent.erase(message.id) == 0) return;
  // During a gather, the servers miss every worker's next push.
  if ((message.peer == coordinator_) != awaits_coordinator()) return;
  roll_call_->absent_workers.insert(absent.workers.begin(), absent.workers.end());
}

net::Time Requests::deadline() const { return pending_.empty() ? net::kNever : deadline_; }

Outbox Requests::check_deadline(net::Time now) {
  if (now < deadline()) return {};
  if (roll_call_) throw TimeoutError(describe_timeout());
  roll_call_.emplace();
  deadline_ = now + std::min(timeout_, kRollCallPatience);
  std::vector<std::string> peers = servers_;
  if (awaits_coordinator()) peers.push_back(coordinator_);
  Outbox probes;
  probes.reserve(peers.size());
  for (std::string& peer : peers) {
    roll_call_->silent[next_id()] = peer;
    probes.push_back({.peer = std::move(peer), .id = last_id_, .body = Probe{}});
  }
  return probes;
}

std::string Requests::describe_timeout() const {
  const auto& [key, oldest] = *pending_.begin();
  const std::string& awaited = oldest.expectation.awaited;
  const std::string wait = fmt::format("{} waited {} s", self_, in_seconds(timeout_));
  std::vector<std::string> silent;
  for (const auto& [id, address] : roll_call_->silent) silent.push_back(name_of(address));
  for (const int rank : roll_call_->absent_workers) {
    if (roll_call_->silent.empty()) silent.push_back(fmt::format("worker {}", rank));
  }
  if (silent.empty()) return fmt::format("{} for {} to {}", wait, name_of(key.second), awaited);
  return fmt::format("nothing comes from {}; {} for the {} to {}", fmt::join(silent, ", "), wait,
                     awaits_coordinator() ? "coordinator" : "servers", awaited);
}

void Requests::abandon() {
  pending_.clear();
  roll_call_.reset();
  last_abandoned_ = last_id_;
}

}  // namespace shoal::ps
