#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "common/error.h"
#include "ps/protocol/message.h"

namespace shoal::ps {

// A client's requests that await replies. It does no I/O: messages and time go in.
class Requests {
 public:
  using OnReply = std::function<void(const Message&)>;

  Requests(int worker, std::chrono::milliseconds timeout) : worker_(worker), timeout_(timeout) {}

  // What errors call the peer at `address`, such as "server 1".
  void name_peer(const std::string& address, const std::string& name);

  // Numbers `request` and returns it to be sent. `awaited` completes "waited for PEER to ...".
  Message open(Message request, std::string awaited, OnReply on_reply, net::Time now);

  // Hands a reply to its request, and drops a repeated one. A refusal is thrown at once. Another
  // failure is thrown with the last reply, when no peer is at work any more.
  void receive(const Message& message);

  size_t pending() const { return pending_.size(); }
  net::Time deadline() const;
  // Throws TimeoutError if `now` is past the deadline.
  void check_deadline(net::Time now) const;

  // Forgets every request, so that no reply reaches a caller that has gone.
  void abandon();

 private:
  struct Request {
    std::string peer;
    std::string awaited;
    OnReply on_reply;
    net::Time deadline;
  };

  std::string name_of(const std::string& address) const;

  int worker_;
  std::chrono::milliseconds timeout_;
  std::map<std::string, std::string> names_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Request> pending_;
  std::optional<Message> failure_;
};

// Throws PeerError unless the reply is an `Expected`.
template <typename Expected>
const Expected& body_of(const Message& reply) {
  const Expected* body = std::get_if<Expected>(&reply.body);
  if (body == nullptr) throw PeerError("{} sent the wrong kind of reply", reply.peer);
  return *body;
}

}  // namespace shoal::ps
