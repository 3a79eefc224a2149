#pragma once

#include "worker/lower/lower.h"

namespace shoal {

// One graph lowered for two batch sizes.
struct TwoLowerings {
  const Scope& small;
  const Scope& large;

  // The axes of a value that differ between them.
  Axes growing_axes(const std::string& name) const;
};

// A value that the graph's loss adds or subtracts.
struct LossTerm {
  std::string value;
  double sign = 1;
};

struct RowMixing {
  // The first node whose result cannot be put together from those of a batch's slices.
  std::optional<std::string> node;
  // For each output that is a loss, its terms that are sums over the rows. The rest are means.
  std::map<std::string, std::vector<LossTerm>> summed_terms;
};

RowMixing find_row_mixing(const Graph& graph, const TwoLowerings& lowerings);

}  // namespace shoal
