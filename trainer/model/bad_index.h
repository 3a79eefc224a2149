#pragma once

#include <functional>

#include "worker/features/recipe.h"
#include "worker/program/program.h"

namespace shoal {

// `error`, which running a graph on `rows` rows of `inputs` threw, with the place in the data that
// caused it. The two functions name a row of the batch and an element of an input's row.
InputError locate(const IndexError& error, const Recipe& recipe, const NamedTensors& inputs,
                  int64_t rows, const std::function<std::string(int64_t)>& describe_row,
                  const std::function<std::string(std::string_view, int64_t)>& describe_element);

}  // namespace shoal
