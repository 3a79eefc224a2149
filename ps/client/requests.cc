#include "ps/client/requests.h"

#include <fmt/ranges.h>

#include <algorithm>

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

Message Requests::open(Message request, std::string awaited, OnReply on_reply, net::Time now) {
  request.id = ++last_id_;
  pending_[request.id] = {request.peer, std::move(awaited), std::move(on_reply), now + timeout_};
  return request;
}

void Requests::receive(const Message& message) {
  const auto* failure = std::get_if<Failure>(&message.body);
  if (roll_call_) note_answer(message);
  const auto request = pending_.extract(message.id);
  if (request) roll_call_.reset();
  // Id 0 is the answer to a push, or to a message that the peer could not read.
  if (!request && (message.id != 0 || failure == nullptr)) return;
  if (failure == nullptr) {
    request.mapped().on_reply(message);
  } else if (!request || failure->kind == Failure::Kind::kRefused) {
    throw_failure(*failure, name_of(message.peer));
  } else if (!failure_) {
    failure_ = message;
  }
  if (failure_ && pending_.empty()) {
    throw_failure(std::get<Failure>(failure_->body), name_of(failure_->peer));
  }
}

void Requests::note_answer(const Message& message) {
  const auto* absent = std::get_if<Absent>(&message.body);
  if (absent == nullptr || roll_call_->silent.erase(message.id) == 0) return;
  // During a gather, the servers miss every worker's next push.
  if ((message.peer == coordinator_) != (pending_.begin()->second.peer == coordinator_)) return;
  for (const int worker : absent->workers) {
    if (worker != worker_) roll_call_->absent_workers.insert(worker);
  }
}

net::Time Requests::deadline() const {
  if (roll_call_) return roll_call_->deadline;
  return pending_.empty() ? net::kNever : pending_.begin()->second.deadline;
}

std::vector<Message> Requests::check_deadline(net::Time now) {
  if (now < deadline()) return {};
  if (roll_call_) throw TimeoutError(describe_timeout());
  roll_call_ = RollCall{.deadline = now + std::min(timeout_, kRollCallPatience)};
  std::vector<std::string> peers = servers_;
  if (pending_.begin()->second.peer == coordinator_) peers.push_back(coordinator_);
  std::vector<Message> probes;
  for (std::string& peer : peers) {
    roll_call_->silent[++last_id_] = peer;
    probes.push_back({.peer = std::move(peer), .id = last_id_, .body = Probe{}});
  }
  return probes;
}

std::string Requests::describe_timeout() const {
  const Request& oldest = pending_.begin()->second;
  const std::string wait = fmt::format("worker {} waited {} s", worker_, timeout_.count() / 1000.0);
  std::vector<std::string> silent;
  for (const auto& [id, address] : roll_call_->silent) silent.push_back(name_of(address));
  if (silent.empty()) {
    for (const int rank : roll_call_->absent_workers)
      silent.push_back(fmt::format("worker {}", rank));
  }
  if (silent.empty())
    return fmt::format("{} for {} to {}", wait, name_of(oldest.peer), oldest.awaited);
  return fmt::format("nothing comes from {}; {} for the {} to {}", fmt::join(silent, ", "), wait,
                     oldest.peer == coordinator_ ? "coordinator" : "servers", oldest.awaited);
}

void Requests::abandon() {
  pending_.clear();
  failure_.reset();
  roll_call_.reset();
}

}  // namespace shoal::ps
