#pragma once

#include "worker/import/onnx/bag_loop.h"

namespace shoal::onnx_import {

// Replaces each Loop that is an nn.EmbeddingBag by one Gather and ordinary pooling ops, so that its
// table is found, trained and exported like any other. `bodies` are by the Loop's first output.
// Throws InputError for a bag that the graph's opset cannot express that way.
void replace_embedding_bags(Graph& graph, const std::map<std::string, LoopBody>& bodies);

}  // namespace shoal::onnx_import
