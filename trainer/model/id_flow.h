#pragma once

#include <set>

#include "worker/graph/graph.h"

namespace shoal {

// Whether `node` reads whole rows of its first input.
bool is_row_gather(const Node& node);

// Where the ids of one input go while they are only moved, selected and compared for equality.
struct IdFlow {
  std::set<std::string> tables;       // Initializers whose rows they select.
  const Node* computation = nullptr;  // The first node that does anything else with them.
};

// With `all_bits`, a cast that could drop bits counts as a computation.
IdFlow trace_ids(const Graph& graph, const std::string& input, bool all_bits);

}  // namespace shoal
