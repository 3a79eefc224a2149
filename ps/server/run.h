#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "common/net/security.h"
#include "common/net/transport.h"
#include "common/timeline.h"

namespace shoal::ps {

inline constexpr int kAnyRank = -1;

struct ServerOptions {
  std::string coordinator_address;
  int rank = 0;  // Or kAnyRank, for the lowest that is free.
  // ipc://PATH or tcp://HOST:PORT, which is also what peers are told. Port 0 takes any free one.
  std::string listen_address;
  // Threads that apply a step and gather rows. They sleep in between, and workers wait while they
  // run, so they may share the workers' cores.
  int threads = 1;
  // The longest wait for the coordinator's welcome. An idle server waits without limit.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // Gets the address that clients are told, as soon as it is bound.
  std::function<void(const std::string&)> on_listening{};
  std::stop_token stop{};
  net::Transport transport = net::Transport::kAuto;
  net::Security security{};
  // Long requests of a standing cluster's clients wait while this much is on its way to a server.
  // One that is longer goes alone.
  uint64_t staging_bytes = uint64_t{64} << 20;
  Timeline* timeline = nullptr;
};

// Returns once the coordinator has ended the cluster, or on `stop`. Throws IoError if the address
// cannot be bound, TimeoutError if the cluster does not form, and PeerError if the coordinator
// refuses this server.
void run_server(const ServerOptions& options);

}  // namespace shoal::ps
