#pragma once

#include "launch/init/input_plan.h"
#include "worker/graph/graph.h"

namespace shoal::init {

// Chooses the transform that makes one input of the user's model from `columns`. Throws InputError
// if there is none.
InputPlan feed_input(const Graph& model, const ModelInput& input, bool takes_ids,
                     const std::vector<const ColumnProfile*>& columns);

}  // namespace shoal::init
