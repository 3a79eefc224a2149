#pragma once

#include "worker/graph/graph.h"

namespace shoal::onnx_import {

// Replaces each Loop that is an nn.EmbeddingBag by one Gather and ordinary pooling ops, so that its
// table is found, trained and exported like any other. Throws InputError for a bag that the graph's
// opset cannot express that way.
void replace_embedding_bags(Graph& graph);

}  // namespace shoal::onnx_import
