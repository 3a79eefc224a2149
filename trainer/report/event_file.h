#pragma once

#include <map>
#include <string>

#include "common/file.h"

namespace shoal::reporting {

// Appends scalars to a new TensorBoard event file. For one thread. Throws Error.
class EventFile {
 public:
  // For a job that goes on from `step`. It cuts what comes later off the folder's earlier files,
  // and without `keeps_evaluation` that step's evaluation too.
  EventFile(const Path& folder, int64_t step, bool keeps_evaluation);

  // Each value has the tag SPLIT/NAME.
  void add(int64_t step, std::string_view split, const std::map<std::string, double>& values);

 private:
  File file_;
};

}  // namespace shoal::reporting
