#pragma once

#include <onnx/onnx_pb.h>

#include "worker/graph/graph.h"

namespace shoal::onnx_import {

// Marks the initializers of `graph`, which are those of `proto` in order, and lists its lost
// parameters, from the metadata that PyTorch's dynamo exporter and `shoal.torch.export` leave.
void read_pytorch_marks(const onnx::GraphProto& proto, Graph& graph);

}  // namespace shoal::onnx_import
