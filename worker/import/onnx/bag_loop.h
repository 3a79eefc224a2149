#pragma once

#include "worker/graph/graph.h"

namespace shoal::onnx_import {

// A Loop's body as one list: a node with branches comes before their nodes, and their initializers
// are Constant nodes.
struct LoopBody {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Node> nodes;
};

// What one nn.EmbeddingBag computes, in terms of values outside its Loop.
struct EmbeddingBag {
  enum class Mode { kSum, kMean, kMax };

  Mode mode = Mode::kSum;
  std::string table;
  std::string ids;         // A vector.
  std::string weights;     // One for each id. Empty: none.
  std::string boundaries;  // Where each bag starts among the ids, and then where the last ends.
  std::optional<int64_t> padding_id;
  // When all bags are equally long, as those of a matrix of ids are, at most one of these says how.
  std::string length;
  std::optional<int64_t> fixed_length;
  std::string output;  // The Loop's, or that of the node which joins its sequence.
};

// Recognises the loops that PyTorch's two exporters write. `loop` is a node of `graph`.
std::optional<EmbeddingBag> match_embedding_bag(const Graph& graph, const Node& loop,
                                                const LoopBody& body);

}  // namespace shoal::onnx_import
