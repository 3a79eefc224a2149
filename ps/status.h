#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ps/parameter_config.h"

namespace shoal::ps {

struct ParameterInfo {
  int id = 0;  // Counts from 0 in order of creation, and never changes.
  ParameterConfig config;
  int64_t version = 0;
};

// Bytes of values and gradients, as they travel: after compression, and without keys and headers.
struct Traffic {
  int64_t tensor_bytes_sent = 0;
  int64_t tensor_bytes_received = 0;
};

struct ParameterStatus {
  ParameterInfo info;
  int64_t rows = 0;   // That a table holds.
  int64_t bytes = 0;  // Of memory.
};

struct ServerStatus {
  std::string address;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t staged_bytes = 0;  // Of requests that are arriving or waiting for their turn.
  int64_t peak_staged_bytes = 0;
  Traffic traffic;
};

// Since the cluster started.
struct UpdateCounts {
  int64_t updates = 0;
  int64_t skipped = 0;  // Of the updates, for a non-finite value.
  int64_t dropped_rows = 0;
  // The most steps by which a worker was ahead of the slowest when it read.
  int64_t max_staleness = 0;
};

struct ClusterStatus {
  int workers = 0;                          // Of a job. A standing cluster has none.
  std::vector<ServerStatus> servers;        // By rank.
  std::vector<ParameterStatus> parameters;  // By id.
  UpdateCounts counts;
};

}  // namespace shoal::ps
