#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "launch/commands/devices.h"

namespace shoal::launch {

struct RunOptions {
  Path model;
  std::optional<Path> inputs;
  std::vector<std::string> fetch;
  Path output;
  DeviceFlags device;
};

// `shoal run`. Throws Error.
void run_command(const RunOptions& options);

}  // namespace shoal::launch
