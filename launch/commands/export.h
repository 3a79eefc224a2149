#pragma once

#include <string>
#include <vector>

#include "common/file.h"

namespace shoal::launch {

struct ExportOptions {
  Path model;  // A model file or a run folder.
  Path output;
  std::vector<std::string> fetch;
};

// `shoal export`. Throws Error.
void export_command(const ExportOptions& options);

}  // namespace shoal::launch
