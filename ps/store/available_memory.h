#pragma once

#include <cstdint>

#include "common/file.h"

namespace shoal::ps {

// The bytes that this process can still take before the kernel kills something: the least of the
// host's available memory and the room under each of its cgroups' limits. Files are read under
// `root`.
int64_t available_memory(const Path& root = "/");

}  // namespace shoal::ps
