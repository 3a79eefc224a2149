#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "ps/protocol/transfer.h"

namespace shoal::ps {

// A client's requests that are being sent or await replies. It does no I/O: messages and time go
// in, and messages to send come out.
class Requests {
 public:
  using OnReply = std::function<void(const Message&)>;

  struct Expectation {
    std::string awaited;  // Completes "waited for PEER to ...".
    OnReply on_reply{};   // None: only a failure is answered.
    Sink sink{};          // For a long reply.
    // That the peer may take on top of the timeout.
    std::chrono::milliseconds patience{};
  };

  // `self` names the client in errors.
  Requests(std::string self, std::chrono::milliseconds timeout)
      : self_(std::move(self)), timeout_(timeout) {}

  // These say who is at an address.
  void name_coordinator(const std::string& address) { coordinator_ = address; }
  void name_servers(const std::vector<std::string>& addresses) { servers_ = addresses; }

  // One id serves for all servers' shares of a request.
  uint64_t next_id() { return ++last_id_; }
  void open(Message request, Expectation expectation, bool in_chunks, net::Time now, Outbox& out);

  // Hands a reply to its request, and drops a repeated one. Throws a failure as what it was, and
  // PeerError from the moment that the connection to a server has ended.
  void receive(Message message, net::Time now, Outbox& out);

  size_t pending() const { return pending_.size(); }
  net::Time deadline() const;
  // The peer that is late may itself be waiting for another. So the first call past the deadline
  // returns probes to send and allows a moment more. The next throws TimeoutError, naming the
  // cause.
  [[nodiscard]] Outbox check_deadline(net::Time now);

  // Forgets every request, so that no reply reaches a caller that has gone.
  void abandon();

 private:
  using Key = std::pair<uint64_t, std::string>;  // The id and the peer.

  struct Request {
    Expectation expectation;
    std::optional<Outflow> outflow{};
    std::optional<Inflow> inflow{};
  };

  struct RollCall {
    std::map<uint64_t, std::string> silent;  // Addresses, by the id of their probe.
    std::set<int> absent_workers;
  };

  std::string name_of(const std::string& address) const;
  bool awaits_coordinator() const;
  void check_connections(const std::string& peer) const;
  bool advance(Request& request, Message message, Outbox& out);
  void note_answer(const Message& message, const Absent& absent);
  std::string describe_timeout() const;

  std::string self_;
  std::chrono::milliseconds timeout_;
  std::string coordinator_;
  std::vector<std::string> servers_;
  std::set<std::string> lost_;
  uint64_t last_id_ = 0;
  uint64_t last_abandoned_ = 0;
  std::map<Key, Request> pending_;
  net::Time deadline_ = net::kNever;   // Counts from the last sign of progress.
  std::optional<RollCall> roll_call_;  // Only while a request is pending.
};

// Throws PeerError unless the reply is an `Expected`.
template <typename Expected>
const Expected& body_of(const Message& reply) {
  const Expected* body = std::get_if<Expected>(&reply.body);
  if (body == nullptr) throw PeerError("{} sent the wrong kind of reply", reply.peer);
  return *body;
}

inline void expect_done(const Message& reply) { body_of<Done>(reply); }

}  // namespace shoal::ps
