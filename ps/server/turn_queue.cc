#include "ps/server/turn_queue.h"

#include "common/error.h"

namespace shoal::ps {

void TurnQueue::check_sender(const Message& message, int server) const {
  const auto peer = peers_.find(server);
  if (peer == peers_.end() || peer->second != message.peer) {
    throw PeerError("the message is not from server {}", server);
  }
}

void TurnQueue::tell_lead(Body body, Outbox& out) const {
  out.push_back({.peer = peers_.at(0), .body = std::move(body)});
}

void TurnQueue::issue(Turn turn, Outbox& out) {
  turn.order.sequence = issued_++;
  for (const auto& [server, peer] : peers_) out.push_back({.peer = peer, .body = turn.order});
  waiting_.emplace(turn.order.sequence, std::move(turn));
}

void TurnQueue::receive(const Message& message, const Order& order) {
  check_sender(message, 0);
  if (order.sequence >= next_) waiting_.try_emplace(order.sequence, order);
}

Turn TurnQueue::take_next() { return std::move(waiting_.extract(next_++).mapped()); }

void TurnQueue::cast(Ballot ballot, Outbox& out) {
  if (server_ == 0) {
    ballots_[round_][0] = std::move(ballot);
    return count_ballots(out);
  }
  tell_lead(Vote{server_, round_, std::move(ballot.failure)}, out);
  out.back().data = std::move(ballot.tallies);
}

void TurnQueue::receive(const Message& message, const Vote& vote, Outbox& out) {
  check_sender(message, vote.server);
  if (vote.round < round_) return;
  if (server_ == 0) {
    ballots_[vote.round].try_emplace(vote.server, vote.failure, message.data);
    return count_ballots(out);
  }
  result_ = {vote.failure, message.data};
  ++round_;
}

void TurnQueue::count_ballots(Outbox& out) {
  if (ballots_[round_].size() <= peers_.size()) return;
  Ballot all;
  for (const auto& [server, ballot] : ballots_[round_]) {
    if (!all.failure) all.failure = ballot.failure;
    all.tallies.insert(all.tallies.end(), ballot.tallies.begin(), ballot.tallies.end());
  }
  for (const auto& [server, peer] : peers_) {
    out.push_back({.peer = peer, .body = Vote{0, round_, all.failure}, .data = all.tallies});
  }
  ballots_.erase(round_++);
  result_ = std::move(all);
}

Ballot TurnQueue::take_result() { return *std::exchange(result_, std::nullopt); }

}  // namespace shoal::ps
