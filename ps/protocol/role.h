#pragma once

#include <chrono>
#include <stop_token>
#include <vector>

#include "common/error.h"
#include "common/net/channel.h"
#include "ps/protocol/message.h"

namespace shoal::ps {

// The logic of a server or coordinator: messages and time go in, and messages to send come out.
// A bad request is answered with a Failure; an exception means that the role cannot go on.
class Role {
 public:
  virtual ~Role() = default;

  virtual Outbox start(net::Time now) = 0;
  virtual Outbox receive(Message message, net::Time now) = 0;
  // When `tick` is due. A role with work in hand gives a time in the past: it does one piece a
  // tick, so that what it has to say leaves before the next.
  virtual net::Time deadline() const = 0;
  // Throws TimeoutError if the cluster has not formed in time.
  virtual Outbox tick(net::Time now) = 0;
  // Makes the role finish.
  virtual Outbox stop() = 0;
  virtual bool finished() const = 0;
};

// Carries the role's messages until it has finished. The sender of one that cannot be decoded is
// told why, and loses its connection.
void run_role(Role& role, net::Channel& channel, const std::stop_token& stop = {});

// For messages about timeouts.
inline double in_seconds(std::chrono::duration<double> time) { return time.count(); }

// Throws PeerError unless 0 <= rank < count. `role` is "worker" or "server".
void check_rank(std::string_view role, int rank, size_t count);
// Throws PeerError unless the message has `count` frames after its header.
void check_frame_count(const Message& message, size_t count);

// Throws PeerError if the frame ends within an element.
template <typename T>
std::span<const T> elements(const net::Frame& frame) {
  if (frame.size() % sizeof(T) != 0) {
    throw PeerError("a frame of {} bytes does not hold {}-byte elements", frame.size(), sizeof(T));
  }
  return frame.as<T>();
}

}  // namespace shoal::ps
