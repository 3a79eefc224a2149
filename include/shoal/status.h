#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shoal/options.h"

namespace shoal::v1 {

// Bytes of values and gradients as they travel: after compression, without keys and headers.
struct Traffic {
  int64_t tensor_bytes_sent = 0;
  int64_t tensor_bytes_received = 0;
};

struct ServerStatus {
  std::string address;
  int64_t rows = 0;
  int64_t bytes = 0;
};

struct ParameterStatus {
  int id = 0;
  ParameterConfig config;
  int64_t version = 0;
  int64_t rows = 0;   // That a table holds.
  int64_t bytes = 0;  // Of memory.
};

// The counts run from the cluster's start.
struct Status {
  std::vector<ServerStatus> servers;        // By rank.
  std::vector<ParameterStatus> parameters;  // By id.
  int64_t updates = 0;
  int64_t skipped = 0;        // Of the updates, for a non-finite value.
  int64_t dropped_rows = 0;   // Of pushes that came after their step had closed.
  int64_t max_staleness = 0;  // The most steps by which a reader was ahead of the slowest worker.
};

}  // namespace shoal::v1
