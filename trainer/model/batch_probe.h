#pragma once

#include <set>

#include "worker/features/feature_spec.h"
#include "worker/runtime/row_mixing.h"

namespace shoal {

// Makes the first dimension of every input symbolic, and of every output that shared its size.
// Throws InputError for an input with no such dimension.
Graph with_free_batch_size(Graph graph);

// The graph's inputs as the data must supply them.
std::vector<ModelInput> model_inputs(const Graph& graph);

// How a graph treats its batch, found by lowering it for two batch sizes.
struct BatchProbe {
  struct Output {
    std::optional<Shape> row;  // After the batch. Unset when that is not its first dimension.
    bool is_scalar = false;
  };

  BatchAxes axes;
  std::map<std::string, Output> outputs;
  RowMixing mixing;
  // The initializers that the gradient of some output reaches.
  std::set<std::string> reached;
};

// `inputs` must have no symbolic dimension. Throws InputError for a graph that does not fit them,
// or that only works for one batch size.
BatchProbe probe_batch(const Graph& graph, const std::vector<ModelInput>& inputs);

}  // namespace shoal
