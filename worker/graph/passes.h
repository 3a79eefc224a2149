#pragma once

#include <unordered_set>

#include "worker/graph/graph.h"

namespace shoal {

// Throws InputError unless every value is defined once and before it is used.
void verify(const Graph& graph);

// Puts each node after those that it reads, moving no more than it must. Cycles go last.
void sort_nodes(std::vector<Node>& nodes);

// The names that the graph's nodes and outputs read.
std::unordered_set<std::string> values_read(const Graph& graph);

// Removes the nodes that no output needs.
void drop_unread_nodes(Graph& graph);

// The part of `graph` that computes `outputs`, which may name any values. Inputs and initializers
// that they do not need are dropped. Throws InputError for an unknown name.
Graph select_outputs(Graph graph, const std::vector<std::string>& outputs);

// Dropout passes its input on, and batch norm uses its running statistics.
Graph inference_form(Graph graph);

bool is_training_batch_norm(const Node& node);

}  // namespace shoal
