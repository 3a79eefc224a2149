#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "ps/protocol/message.h"

namespace shoal::ps {

// A client's requests that await replies. It does no I/O: messages and time go in.
class Requests {
 public:
  using OnReply = std::function<void(const Message&)>;

  Requests(int worker, std::chrono::milliseconds timeout) : worker_(worker), timeout_(timeout) {}

  // These say who is at an address, for errors.
  void name_coordinator(const std::string& address) { coordinator_ = address; }
  void name_servers(const std::vector<std::string>& addresses) { servers_ = addresses; }

  // Numbers `request` and returns it to be sent. `awaited` completes "waited for PEER to ...".
  Message open(Message request, std::string awaited, OnReply on_reply, net::Time now);

  // Hands a reply to its request, and drops a repeated one. A refusal is thrown at once. Another
  // failure is thrown with the last reply, when no peer is at work any more.
  void receive(const Message& message);

  size_t pending() const { return pending_.size(); }
  net::Time deadline() const;
  // The peer that is late may itself be waiting for another. So the first call past the deadline
  // returns probes to send and allows a moment more. The next throws TimeoutError, naming the
  // cause.
  [[nodiscard]] std::vector<Message> check_deadline(net::Time now);

  // Forgets every request, so that no reply reaches a caller that has gone.
  void abandon();

 private:
  struct Request {
    std::string peer;
    std::string awaited;
    OnReply on_reply;
    net::Time deadline;
  };

  struct RollCall {
    net::Time deadline;
    std::map<uint64_t, std::string> silent;  // Addresses, by the id of their probe.
    std::set<int> absent_workers;
  };

  std::string name_of(const std::string& address) const;
  void note_answer(const Message& message);
  std::string describe_timeout() const;

  int worker_;
  std::chrono::milliseconds timeout_;
  std::string coordinator_;
  std::vector<std::string> servers_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Request> pending_;
  std::optional<Message> failure_;
  std::optional<RollCall> roll_call_;  // Only while a request is pending.
};

// Throws PeerError unless the reply is an `Expected`.
template <typename Expected>
const Expected& body_of(const Message& reply) {
  const Expected* body = std::get_if<Expected>(&reply.body);
  if (body == nullptr) throw PeerError("{} sent the wrong kind of reply", reply.peer);
  return *body;
}

}  // namespace shoal::ps
