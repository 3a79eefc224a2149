#pragma once

#include "worker/program/program.h"

namespace shoal::autodiff {

// Whether any gradient flows from the result of `op` to its input `index`.
bool has_gradient(Op op, size_t index);

// `total`, which may be empty, plus what input `index` of `y` receives from y's `gradient`.
Value add_input_gradient(Value y, Value gradient, size_t index, Value total);

}  // namespace shoal::autodiff
