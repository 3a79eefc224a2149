#pragma once

#include <vector>

#include "common/file.h"
#include "launch/job/value.h"

namespace shoal::launch {

// `path` from `folder`, without links. The last part keeps its name even if it is a link, because
// its extension tells the format.
Path resolve_path(const Path& folder, const Path& path);

// What relative paths start from: the job file's folder, or the current one for a flag.
struct Folders {
  Path job;
  Path current;

  Path path(const Value& value) const;
  std::vector<Path> paths(const Value& value) const;
};

}  // namespace shoal::launch
