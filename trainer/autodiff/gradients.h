#pragma once

#include "worker/program/program.h"

namespace shoal {

// Reverse-mode differentiation. Appends to the program the gradient of sum(result * seed) with
// respect to each of `variables`, as ordinary ops. One that `result` does not vary with gets an
// empty Value. Where a function has a corner, the choice of slope is PyTorch's.
std::vector<Value> gradients(Value result, Value seed, const std::vector<Value>& variables);

}  // namespace shoal
