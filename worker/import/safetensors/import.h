#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// Reads a safetensors file as a graph with only initializers, in order of name, and metadata.
// float16 and bfloat16 tensors read as float32. They stay in the file, which is held open, until
// something reads them. Throws InputError naming the file and the tensor.
Graph import_safetensors(const Path& path);

}  // namespace shoal
