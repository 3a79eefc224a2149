#pragma once

#include "worker/backend/cpu/plan.h"

namespace shoal::cpu {

// An op that a product applies to its result before storing it: kRelu, kSigmoid or kTanh, or kAdd
// or kMul with an operand that has the result's shape or one number per channel (axis 1).
struct PostOp {
  Op op;
  std::optional<View> operand;
};

// Each adds a oneDNN primitive, with any copies that its operands need, and returns the result.
// Images come out channels-last. Constant weights are packed once, here.

View add_matmul(Plan& plan, const Instruction& instruction, const View& a, const View& b,
                std::vector<PostOp> post_ops);
View add_conv(Plan& plan, const Instruction& instruction, const View& x, const View& weights,
              std::vector<PostOp> post_ops);
View add_conv_input_gradient(Plan& plan, const Instruction& instruction, const View& gradient,
                             const View& weights);
View add_conv_weight_gradient(Plan& plan, const Instruction& instruction, const View& gradient,
                              const View& x);

struct Pooled {
  View result;
  std::optional<View> choices;  // Where each maximum came from, if asked for.
};
Pooled add_pool(Plan& plan, const Instruction& instruction, const View& x, bool keep_choices);
View add_pool_gradient(Plan& plan, const Instruction& instruction, const View& gradient,
                       const std::optional<View>& choices);

}  // namespace shoal::cpu
