#pragma once

#include <functional>
#include <string>

#include "worker/features/recipe.h"
#include "worker/graph/graph.h"

namespace shoal::launch {

// An id that is written differently from the training data, such as PARIS or 7 for 007, still gets
// a score, but without what the model learned of it. This line for the user says which columns
// have such ids among `inputs`, the first rows of the data. It is empty if there are none.
//
// The callbacks are those of `locate`: they name a row, and an element of an input's row.
std::string describe_unknown_ids(
    const Graph& graph, const Recipe& recipe, const NamedTensors& inputs,
    const std::function<std::string(int64_t)>& describe_row,
    const std::function<std::string(std::string_view, int64_t)>& describe_element);

}  // namespace shoal::launch
