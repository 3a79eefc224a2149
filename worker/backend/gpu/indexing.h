#pragma once

#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {

// Ops that read or write at places that they work out. Operands are as in worker/program/ops.h.

Expression gather(Plan& plan, const Instruction& instruction, const Expression& data,
                  const Expression& indices);
Expression overwrite(Plan& plan, const Instruction& instruction, const Expression& base,
                     const Expression& indices, const Expression& updates);
// Adds into `target`, in no fixed order.
void add_scatter_add(Plan& plan, const Instruction& instruction, const View& target,
                     const Expression& indices, const Expression& updates);
// Throws InputError for a repeated key.
Expression lookup(Plan& plan, const Instruction& instruction, const Expression& x,
                  const Tensor& keys, const Expression& values);
Expression random_uniform(const Instruction& instruction, const Expression& key,
                          const Expression& offset);

struct Pooled {
  Expression value;
  Expression choices;  // Of a max pool: the tap that won.
};

Pooled pool(Plan& plan, const Instruction& instruction, const Expression& x);
// `choices` are a max pool's, dense and channels-last.
Expression pool_gradient(Plan& plan, const Instruction& instruction, const Expression& gradient,
                         const std::optional<View>& choices);

}  // namespace shoal::gpu
