#pragma once

#include <memory>
#include <string>

#include "common/net/channel.h"

namespace shoal::net {

// Channels over ZeroMQ, for ipc://PATH and tcp://HOST:PORT addresses. They connect to an address
// on the first send to it (InputError if it is malformed), and send frames without copying them.
//
// Opening one tells the process's allocator to keep freed memory of the size of messages.

// Only connects. Destruction drops what has not been sent, and reads no frame afterwards.
std::unique_ptr<Channel> open_channel();

struct Listener {
  // Destruction waits a few seconds at most for unsent envelopes, and removes a socket file.
  std::unique_ptr<Channel> channel;
  std::string address;  // With the port that was taken, if 0 was asked for.
};

// Throws IoError naming the address and the reason.
Listener listen(const std::string& address);

}  // namespace shoal::net
