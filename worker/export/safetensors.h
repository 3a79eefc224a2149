#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// Streams the graph's initializers and metadata to a safetensors file, whole or not at all. For a
// dynamic table NAME it adds NAME.keys, the key of each row. Throws IoError.
void export_safetensors(const Graph& graph, const Path& path);

}  // namespace shoal
