#pragma once

#include "launch/init/input_plan.h"
#include "worker/graph/graph.h"

namespace shoal::init {

// The inputs of a model that `shoal init` made for columns like these, or else none.
std::vector<InputPlan> inputs_as_made(const Graph& model, const std::vector<ColumnProfile>& columns,
                                      int64_t rows);

// Finds columns for the inputs of the user's model, whose batch size must be free: by name, and
// then by type and width. Warns of each guess, and updates the columns' uses to what they became.
// The results have their `row_shape` with all dimensions known. Throws InputError, listing both
// sides, for an input that the columns cannot fill.
std::vector<InputPlan> match_inputs(const Graph& model, std::vector<ColumnProfile>& columns,
                                    const Log& log);

}  // namespace shoal::init
