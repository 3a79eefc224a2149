#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ps/server/executor.h"
#include "ps/server/turn.h"

namespace shoal::ps {

// The traffic between the lead and the other servers once a request has its turn: orders, which
// every server takes in sequence, and the rounds of voting within one.
class TurnQueue {
 public:
  // `peers` names the other servers by rank on the lead, and the lead on the others.
  TurnQueue(int server, std::map<int, std::string> peers)
      : server_(server), peers_(std::move(peers)) {}

  // Throws PeerError unless the message is from that server.
  void check_sender(const Message& message, int server) const;
  void tell_lead(Body body, Outbox& out) const;

  // On the lead: numbers the turn and passes it on.
  void issue(Turn turn, Outbox& out);
  void receive(const Message& message, const Order& order);
  bool has_next() const { return waiting_.contains(next_); }
  Turn take_next();

  void cast(Ballot ballot, Outbox& out);
  void receive(const Message& message, const Vote& vote, Outbox& out);
  bool has_result() const { return result_.has_value(); }
  Ballot take_result();

 private:
  void count_ballots(Outbox& out);

  int server_;
  std::map<int, std::string> peers_;
  uint64_t issued_ = 0;
  uint64_t next_ = 0;
  std::map<uint64_t, Turn> waiting_;  // By sequence.
  uint64_t round_ = 0;                // The first that has no result.
  // On the lead, by round and server. The others may be a round ahead of it.
  std::map<uint64_t, std::map<int, Ballot>> ballots_;
  std::optional<Ballot> result_;
};

}  // namespace shoal::ps
