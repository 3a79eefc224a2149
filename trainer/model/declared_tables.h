#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// What `shoal.torch.export` notes beside a table. Both throw InputError for a damaged note.

std::optional<int64_t> declared_padding_row(const Graph& graph, const Initializer& table);

// A table of which the file holds only a few placeholder rows gets its declared number. They are
// drawn when read, as a function of the seed, the name and the row.
Graph with_declared_rows(Graph graph, uint64_t seed);

}  // namespace shoal
