#include "worker/lower/all_rules.h"

namespace shoal::lowering {
namespace {

using Reducer = Value (*)(Value, const Axes&);

Value maximum(Value x, const Axes& axes) { return reduce(Op::kReduceMax, x, axes); }

// Reverses the order of the elements; applied twice it changes nothing.
Value mirrored(Value x) {
  if (x.dtype() == DType::kBool) return logical_not(x);
  return is_floating(x.dtype()) ? -x : cast(-1 - cast(x, DType::kInt64), x.dtype());
}

// A sum of narrow integers may overflow where their mean does not.
Value average(Value x, const Axes& axes) {
  const bool is_narrow_integer = !is_floating(x.dtype()) && size_of(x.dtype()) < 8;
  return mean(is_narrow_integer ? cast(x, DType::kInt64) : x, axes);
}

// The gradient at the origin is 0, as PyTorch has it, and not 0 / 0.
Value euclidean_norm(Value x, const Axes& axes) {
  const Value squares = sum(x * x, axes);
  const Value is_zero = logical_not(squares);
  return where(is_zero, squares, unary(Op::kSqrt, where(is_zero, scalar_like(x, 1), squares)));
}

Value log_sum_exp(Value x, const Axes& axes) {
  const Value largest = stop_gradient(maximum(x, axes));
  const Value shift =
      zero_unless(less(unary(Op::kAbs, largest), scalar_like(x, kInfinity)), largest);
  return unary(Op::kLog, sum(unary(Op::kExp, x - shift), axes)) + shift;
}

// Integers are reduced as `integers_as`, if that is set.
Rule reduction_rule(Reducer reducer, std::optional<DType> integers_as = {}) {
  return [reducer, integers_as](const Call& call) {
    Axes axes = call.integers(1, "axes").value_or(Axes{});
    if (axes.empty() && !call.node.flag("noop_with_empty_axes")) {
      axes = axis_range(0, call[0].rank());
    }
    const DType dtype = call[0].dtype();
    const DType wide = is_floating(dtype) ? dtype : integers_as.value_or(dtype);
    const Value result = cast(reducer(cast(call[0], wide), axes), dtype);
    return call.node.flag("keepdims", true) ? result : squeeze(result, axes);
  };
}

// Keeps the axis. NaN counts as the largest.
Value position_of_maximum(Value x, int64_t axis, bool last) {
  const int64_t size = x.dimension(axis);
  const Value place = positions(x.program(), size, x.axis(axis), x.rank());
  // The reduction finds the last match, so count backwards to find the first.
  const auto order = [&](Value index) {
    return last ? index : static_cast<double>(size - 1) - index;
  };
  const Value matches = logical_or(equal(x, maximum(x, {axis})), logical_not(equal(x, x)));
  return order(maximum(zero_unless(matches, order(place)), {axis}));
}

Value arg_max(const Call& call, Value x) {
  const int64_t axis = call.integer("axis", 0);
  const Value result = position_of_maximum(x, axis, call.node.flag("select_last_index"));
  if (x.size() == 0 && result.size() > 0) {
    throw InputError("axis {} of {} is empty", axis, to_string(x.shape()));
  }
  return call.node.flag("keepdims", true) ? result : squeeze(result, {axis});
}

Value hardmax(Value x, int64_t axis) {
  const Value place = positions(x.program(), x.dimension(axis), x.axis(axis), x.rank());
  return cast(equal(place, position_of_maximum(x, axis, false)), x.dtype());
}

int64_t cumulation_axis(const Call& call) { return call[0].axis(call.whole_number(1)); }

// Doubles the length of the partial sums in each pass.
Value cumulative_sum(const Call& call) {
  const int64_t axis = cumulation_axis(call);
  const int64_t size = call[0].shape()[axis];
  const auto shifted_onto = [&](Value base, Value x, int64_t shift) {
    const int64_t from = call.node.flag("reverse") ? shift : 0;
    return slice_add(base, narrow(x, axis, from, size - shift), {axis, shift - from});
  };
  Value x = cast(call[0], is_floating(call[0].dtype()) ? call[0].dtype() : DType::kInt64);
  if (call.node.flag("exclusive") && size > 0) x = shifted_onto(filled(x, x.shape(), 0), x, 1);
  for (int64_t shift = 1; shift < size; shift *= 2) x = shifted_onto(x, x, shift);
  return cast(x, call[0].dtype());
}

Value cumulative_product(const Call& call) {
  Value x = call[0];
  const int64_t axis = cumulation_axis(call);
  const int64_t size = x.shape()[axis];
  const auto shifted = [&](int64_t shift) {
    const Value ones = narrow(filled(x, x.shape(), 1), axis, 0, shift);
    return call.node.flag("reverse") ? concat({narrow(x, axis, shift, size - shift), ones}, axis)
                                     : concat({ones, narrow(x, axis, 0, size - shift)}, axis);
  };
  if (call.node.flag("exclusive") && size > 0) x = shifted(1);
  for (int64_t shift = 1; shift < size; shift *= 2) x = x * shifted(shift);
  return x;
}

Rule softmax_rule(Value (*function)(Value, int64_t)) {
  return [function](const Call& call) {
    const Value x = call[0];
    if (call.opset >= 13) return function(x, call.integer("axis", -1));
    return reshape(function(flatten(x, x.axis(call.integer("axis", 1))), 1), x.shape());
  };
}

Value negative_log_likelihood(const Call& call, Value log_probabilities) {
  Value target = cast(call[1], DType::kInt64);
  Value weight = filled(log_probabilities, target.shape(), 1);
  Value counted = call.program.constant(Tensor::scalar(true));
  if (const auto* ignored = call.node.find<int64_t>("ignore_index")) {
    counted = logical_not(equal(target, call.program.constant(Tensor::scalar(*ignored))));
    target = zero_unless(counted, target);
  }
  // Gather would count a negative class from the end, so send it out of range.
  const auto classes = static_cast<double>(log_probabilities.dimension(1));
  target = where(less(target, scalar_like(target, 0)), target - classes, target);
  if (call.optional(2)) weight = gather(call[2], target, 0);
  const Value picked = squeeze(gather_elements(log_probabilities, unsqueeze(target, 1), 1), {1});
  const Value losses = zero_unless(counted, -picked * weight);
  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum_all(losses)
                            : sum_all(losses) / sum_all(zero_unless(counted, weight));
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["ReduceSum"] = reduction_rule(sum);
  rules["ReduceMean"] = reduction_rule(average);
  rules["ReduceMax"] = reduction_rule(maximum);
  rules["ReduceMin"] = reduction_rule(
      [](Value x, const Axes& axes) { return mirrored(maximum(mirrored(x), axes)); });
  rules["ReduceProd"] =
      reduction_rule([](Value x, const Axes& axes) { return reduce(Op::kReduceProd, x, axes); });
  rules["ReduceSumSquare"] =
      reduction_rule([](Value x, const Axes& axes) { return sum(x * x, axes); });
  rules["ReduceL1"] =
      reduction_rule([](Value x, const Axes& axes) { return sum(unary(Op::kAbs, x), axes); });
  rules["ReduceL2"] = reduction_rule(euclidean_norm, DType::kFloat64);
  rules["ReduceLogSum"] = reduction_rule(
      [](Value x, const Axes& axes) { return unary(Op::kLog, sum(x, axes)); }, DType::kFloat64);
  rules["ReduceLogSumExp"] = reduction_rule(log_sum_exp, DType::kFloat64);
  rules["ArgMax"] = [](const Call& call) { return arg_max(call, call[0]); };
  rules["ArgMin"] = [](const Call& call) { return arg_max(call, mirrored(call[0])); };
  rules["GlobalAveragePool"] = [](const Call& call) {
    return mean(call[0], axis_range(2, call[0].rank()));
  };
  rules["GlobalMaxPool"] = [](const Call& call) {
    return maximum(call[0], axis_range(2, call[0].rank()));
  };
  rules["CumSum"] = cumulative_sum;
  rules["CumProd"] = cumulative_product;
  rules["Hardmax"] = softmax_rule(hardmax);
  rules["Softmax"] = softmax_rule(softmax);
  rules["LogSoftmax"] = softmax_rule(log_softmax);
  rules["NegativeLogLikelihoodLoss"] = [](const Call& call) {
    return negative_log_likelihood(call, call[0]);
  };
  rules["SoftmaxCrossEntropyLoss"] = [](const Call& call) {
    const Value log_probabilities = log_softmax(call[0], 1);
    call.set_output(1, log_probabilities);
    return negative_log_likelihood(call, log_probabilities);
  };
}

}  // namespace shoal::lowering
