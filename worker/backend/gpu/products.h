#pragma once

#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {

// What a matrix product does to its result before storing it.
struct Epilogue {
  std::optional<Expression> bias;  // One value for each column.
  bool has_relu = false;
  bool is_narrow = false;
};

View add_matmul(Plan& plan, const Instruction& instruction, const Expression& a,
                const Expression& b, const Epilogue& epilogue, Precision precision);

// A convolution without its bias, or one of its two gradients. `a` and `b` are its operands.
View add_convolution(Plan& plan, const Instruction& instruction, const Expression& a,
                     const Expression& b, Precision precision);

}  // namespace shoal::gpu
