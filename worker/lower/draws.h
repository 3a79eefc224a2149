#pragma once

#include "worker/graph/graph.h"

namespace shoal {

// A random op's numbers follow from the name of its output, from its `seed`, in training from the
// step, and from this integer attribute.
inline constexpr std::string_view kDrawAttribute = "shoal.draw";

// Whether the op's result is a random draw. Dropout does not count.
bool is_sampler(const Node& node);

// Gives every sampler, in subgraphs too, the numbers that `draw` names. Returns a description of
// one of them, or "" if there is none.
std::string choose_draws(Graph& graph, int64_t draw);

}  // namespace shoal
