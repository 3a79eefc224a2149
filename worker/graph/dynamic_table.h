#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// How a graph holds a dynamic table: an initializer whose row 0 is zeros, and before each Gather
// from it a LabelEncoder that maps keys to rows, with key 0 and unknown keys going to row 0.

// Adds the initializer `name` and puts an encoder before each Gather that reads it. Row i of `rows`
// belongs to element i of `keys`, none of which is 0.
void add_dynamic_table(Graph& graph, const std::string& name, const TensorSourcePtr& keys,
                       const TensorSourcePtr& rows);

// For each dynamic table, the key of each of its rows.
std::map<std::string, TensorSourcePtr> dynamic_table_keys(const Graph& graph);

}  // namespace shoal
