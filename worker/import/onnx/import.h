#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// Reads an ONNX model of opset 7 or later. Weights stay in their files, which are held open, until
// something reads them. Ops are not checked against what can run. Throws InputError.
Graph import_onnx(const Path& path);

}  // namespace shoal
