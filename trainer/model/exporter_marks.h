#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// What the names and marks in a file tell about how it was exported.

// A number from the model's code, such as 0.5, that the exporter made an initializer.
bool is_exporter_constant(const Graph& graph, const Initializer& initializer);

// The signs that the export changed the model in a way that matters to training, and the call that
// avoids it. Unset when there are none.
std::optional<std::string> lossy_export_warning(const Graph& graph);

}  // namespace shoal
