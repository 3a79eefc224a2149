#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <optional>

#include "ps/protocol/transfer.h"

namespace shoal::ps {

// A server clears up after silent clients in sweeps, a second apart. It counts sweeps rather than
// seconds, so that time in which it was too busy to listen is not held against them. A job's
// workers are exempt: their own timeouts end the job.
inline constexpr int kPatienceSweeps = 30;

// A server's traffic with its clients: it hands each request on whole and once, and cuts up long
// replies.
class Mailroom {
 public:
  using SharesMemory = std::function<bool(const std::string& peer)>;

  Mailroom(const Welcome& cluster, SharesMemory shares_memory)
      : cluster_(cluster), shares_memory_(std::move(shares_memory)) {}

  // Takes a request, a Chunk or a Credit. Throws PeerError, or std::bad_alloc.
  std::optional<Message> receive(Message message, Outbox& out);
  void send(Message reply, Outbox& out);

  // Drops what has come of the request, and what still does.
  void close(const Ticket& ticket);
  void forget(const std::string& peer);
  // Returns whether a later sweep has anything to do.
  bool sweep();

  int64_t arriving_bytes() const;

 private:
  // The ids of a client's latest requests. Older ones count as seen.
  class SeenIds {
   public:
    bool contains(uint64_t id) const;
    void insert(uint64_t id);

    int idle_sweeps = 0;

   private:
    uint64_t highest_ = 0;
    std::bitset<1024> below_;  // By distance from the highest.
  };

  template <typename Flow>
  struct Transfer {
    std::string peer;
    Flow flow;
    int idle_sweeps = 0;
  };

  const Welcome& cluster_;
  SharesMemory shares_memory_;
  std::map<uint64_t, SeenIds> seen_;  // By client.
  std::map<Ticket, Transfer<Inflow>> arriving_;
  std::map<Ticket, Transfer<Outflow>> leaving_;
};

}  // namespace shoal::ps
