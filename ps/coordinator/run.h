#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "common/net/security.h"

namespace shoal::ps {

struct CoordinatorOptions {
  // ipc://PATH or tcp://HOST:PORT. Port 0 takes any free one.
  std::string listen_address;
  int workers = 1;  // 0 for a standing cluster.
  int servers = 1;
  // The longest wait for every role to join.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // Gets the address that the other roles join, as soon as it is bound.
  std::function<void(const std::string&)> on_listening;
  std::stop_token stop{};  // Stops the servers too.
  net::Security security{};
};

// Returns once a job's workers have all left, or on `stop` or a client's request. Throws IoError if
// the address cannot be bound, and TimeoutError naming the roles that never joined.
void run_coordinator(const CoordinatorOptions& options);

}  // namespace shoal::ps
