#include "worker/lower/draws.h"

namespace shoal {

bool is_sampler(const Node& node) {
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial";
}

std::string choose_draws(Graph& graph, int64_t draw) {
  std::string found;
  for (Node& node : graph.nodes) {
    if (is_sampler(node)) {
      node.attributes[std::string(kDrawAttribute)] = draw;
      found = node.describe();
    }
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      Graph copy = **subgraph;
      std::string inner = choose_draws(copy, draw);
      if (inner.empty()) continue;
      found = std::move(inner);
      *subgraph = std::make_shared<Graph>(std::move(copy));
    }
  }
  return found;
}

}  // namespace shoal
