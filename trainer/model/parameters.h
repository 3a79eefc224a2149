#pragma once

#include <set>

#include "trainer/job.h"
#include "worker/graph/graph.h"

namespace shoal {

enum class TensorRole { kDense, kStaticTable, kDynamicTable, kStatistic, kFrozen };

// What training does with one initializer.
struct ParameterPlan {
  std::string name;
  TensorSourcePtr data;
  TensorRole role = TensorRole::kFrozen;
  std::string reason;          // Why it is frozen.
  ParameterOverride settings;  // The matching overrides, merged.

  bool is_table() const {
    return role == TensorRole::kStaticTable || role == TensorRole::kDynamicTable;
  }
  bool is_trained() const { return is_table() || role == TensorRole::kDense; }
  // "dense", "table" or "frozen".
  std::string_view kind() const;
  // A line of the listing.
  std::string describe() const;
};

// One plan for each initializer of `graph`. `hashed_inputs` carry keys, and make the tables that
// they reach dynamic. Throws InputError for an override that does not fit, or for a graph that
// computes with keys.
std::vector<ParameterPlan> plan_parameters(const Graph& graph,
                                           const std::set<std::string>& hashed_inputs = {},
                                           const std::vector<ParameterOverride>& overrides = {});

// What the servers need to know of a tensor that is not frozen.
ps::ParameterConfig server_config(const ParameterPlan& plan, const TrainConfig& train);

}  // namespace shoal
