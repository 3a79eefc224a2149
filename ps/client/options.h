#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "ps/step.h"

namespace shoal::ps {

struct ClientOptions {
  std::string coordinator_address;
  int rank = 0;  // In the job, or in the group.
  // The longest wait for another process.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  Consistency consistency{};  // The same for every worker of a job or group.
  // Called on the waiting thread about every 20 ms. What it throws ends the call, as a timeout
  // does.
  std::function<void()> on_wait{};
};

}  // namespace shoal::ps
