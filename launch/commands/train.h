#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/commands/devices.h"

namespace shoal::launch {

struct TrainOptions {
  std::string job;
  std::optional<int> workers;
  std::optional<int> servers;
  std::optional<int> replicas;
  std::optional<std::string> device;
  OrtFlags ort;
  std::optional<std::string> output;
  std::optional<std::string> trace;
  std::optional<std::string> secret_file;
  std::vector<std::string> settings;  // KEY=VALUE
  bool resume = false;
  bool dry_run = false;
  std::string warm_start;
};

// `shoal train`, by itself or as one rank of mpirun or srun. Returns the exit code, or throws
// Error. Ranks other than 0 leave both to rank 0. Call it before any thread starts.
int train_command(const TrainOptions& options);

}  // namespace shoal::launch
