#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/file.h"

namespace shoal::launch {

struct RunOptions {
  Path model;
  std::optional<Path> inputs;
  std::vector<std::string> fetch;
  Path output;
};

// `shoal run`. Throws Error.
void run_command(const RunOptions& options);

}  // namespace shoal::launch
