#pragma once

#include <list>

#include "ps/protocol/message.h"

namespace shoal::ps {

// Back-pressure: the lead lets long requests start, first come first served, while they fit a
// budget. It decides for every server, because two that each let in another client would deadlock.
class Admission {
 public:
  explicit Admission(uint64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // Takes a Reserve, in place of the client's earlier one.
  void reserve(Message request, Outbox& out);
  void note_progress(uint64_t client);
  // The client's request of this id has been answered, so what it reserved before is free.
  void release(const Ticket& answered, Outbox& out);
  void forget(const std::string& peer, Outbox& out);
  // Frees the room of clients that have fallen silent. Returns whether any room is still taken.
  bool sweep(Outbox& out);

 private:
  struct Claim {
    Message request;
    bool granted = false;
    int idle_sweeps = 0;
  };

  void grant(Outbox& out);

  uint64_t budget_bytes_;
  std::list<Claim> claims_;  // In order of arrival, so the granted ones come first.
};

}  // namespace shoal::ps
