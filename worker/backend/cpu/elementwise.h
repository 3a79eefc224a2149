#pragma once

#include "worker/backend/cpu/plan.h"

namespace shoal::cpu {

// Elementwise ops fused into one pass over memory. Terms are numbered as they are added, and the
// last one is the result.
class Expression {
 public:
  struct Term {
    Op op;  // kInput reads `views[operands[0]]`.
    DType dtype;
    std::vector<int> operands;
  };

  int read(const View& view);
  int apply(Op op, DType dtype, std::vector<int> operands);

  // The memory order in which a result of `shape` is cheapest to write: that of its operands.
  Axes preferred_order(const Shape& shape) const;

  std::vector<View> views;
  std::vector<Term> terms;
};

// Adds a step that evaluates `expression`, broadcast to the shape of `output`.
void add_elementwise(Plan& plan, const Expression& expression, const View& output);

void add_copy(Plan& plan, const View& source, const View& target);

// `view` itself if it is dense in `order`, otherwise a copy that is.
View dense_in(Plan& plan, const View& view, const Axes& order);
View row_major(Plan& plan, const View& view);

}  // namespace shoal::cpu
