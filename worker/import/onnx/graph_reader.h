#pragma once

#include "worker/import/model.h"
#include "worker/import/onnx/tensors.h"

namespace shoal::onnx_import {

// Fills in the initializers, inputs, outputs and nodes of `graph`, which has its source and the
// file's opset. Calls of local functions are replaced by their bodies, and every value gets a name
// that no other has, in whatever subgraph. Throws InputError.
void read_graph(const ModelFile& file, TensorReader& tensors, const ImportOptions& options,
                Graph& graph);

}  // namespace shoal::onnx_import
