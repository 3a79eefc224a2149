#include "worker/import/tensorflow/ops/rules.h"

namespace shoal::tf::ops {
namespace {

// What the masks of a StridedSlice make of its entries. Axes after an ellipsis count from the end.
struct SlicePlan {
  Shape entries;  // Those that select within an axis. The next four have an element for each.
  Shape axes;
  std::vector<bool> from_start;
  std::vector<bool> to_end;
  std::vector<bool> picks_one;
  Shape dropped;  // Axes of the input.
  Shape added;    // Axes of the result.
};

SlicePlan plan_slice(const Call& call, int64_t count, const std::optional<Shape>& strides) {
  const auto has = [&](std::string_view mask, int64_t entry) {
    return (static_cast<uint64_t>(call.integer(mask, 0)) >> entry & 1) != 0;
  };
  int64_t ellipsis = 0;
  while (ellipsis < count && !has("ellipsis_mask", ellipsis)) ++ellipsis;
  SlicePlan plan;
  for (const int64_t step : {1, -1}) {
    int64_t axis = std::min<int64_t>(step, 0);
    int64_t result_axis = axis;
    for (int64_t i = step > 0 ? 0 : count - 1; (ellipsis - i) * step > 0; i += step) {
      if (has("ellipsis_mask", i)) throw InputError("it has more than one ellipsis");
      if (has("new_axis_mask", i)) {
        plan.added.push_back(result_axis);
        result_axis += step;
        continue;
      }
      const bool picks_one = has("shrink_axis_mask", i);
      const bool is_whole =
          has("begin_mask", i) && has("end_mask", i) && strides && (*strides)[i] == 1;
      if (picks_one || !is_whole) {
        plan.entries.push_back(i);
        plan.axes.push_back(axis);
        plan.from_start.push_back(!picks_one && has("begin_mask", i));
        plan.to_end.push_back(!picks_one && has("end_mask", i));
        plan.picks_one.push_back(picks_one);
      }
      if (picks_one) plan.dropped.push_back(axis);
      axis += step;
      result_axis += picks_one ? 0 : step;
    }
  }
  return plan;
}

Expr selected_ranges(const Call& call, const Expr& x, const SlicePlan& plan) {
  const auto chosen = [&](size_t input) {
    return gather(call.list(input), x.integers(plan.entries), 0);
  };
  const auto masked = [&](const std::vector<bool>& mask, const auto& value, const Expr& others) {
    if (std::ranges::count(mask, true) == 0) return others;
    return where(x.constant(Tensor::vector(mask)), value(), others);
  };
  const Expr last = x.integer(INT64_MAX);
  const Expr axes = x.integers(plan.axes);
  const Expr steps = masked(plan.picks_one, [] { return 1; }, chosen(3));
  const Expr begin = masked(plan.from_start, [&] { return where(steps > 0, 0, last); }, chosen(1));
  Expr end =
      masked(plan.to_end, [&] { return where(steps > 0, last, x.integer(INT64_MIN)); }, chosen(2));
  end = masked(plan.picks_one, [&] { return where(equal(begin, -1), last, begin + 1); }, end);
  const auto is_negative = [](const Expr& it) {
    return !it.content || std::ranges::min(*it.known()) < 0;
  };
  if (is_negative(steps) && is_negative(begin)) {
    // Going back from before the first element selects nothing, where ONNX would select that one.
    end = where((steps < 0) & (begin < -gather(sizes(x), axes, 0)), 0, end);
  }
  Expr result = emit("Slice", {x, begin, end, axes, steps});
  if (x.dimensions && !(begin.content && end.content && steps.content)) {
    result.dimensions = x.dimensions;
    for (const int64_t axis : plan.axes) (*result.dimensions)[normalize_axis(axis, x.rank())] = {};
  }
  return result;
}

Expr strided_slice(const Call& call, const Expr& x) {
  const int64_t count =
      std::max({call.list(1).size(0), call.list(2).size(0), call.list(3).size(0)});
  const std::optional<Shape> strides = call.list(3).known();
  if (count < 0 || count > kMaxDimensions || (strides && std::ssize(*strides) != count)) {
    throw InputError("its begin, end and strides must have one known length");
  }
  const SlicePlan plan = plan_slice(call, count, strides);
  const Expr selected = plan.entries.empty() ? x : selected_ranges(call, x, plan);
  return unsqueeze(squeeze(selected, plan.dropped), plan.added);
}

Expr updated_slice(const Call& call) {
  const Expr& x = call[0];
  const Expr places = strided_slice(call, reshape(iota(emit("Size", {x})), {sizes(x)}));
  const Expr updates = flat(expand(call[4], {sizes(places)}));
  return reshape(scatter(flat(x), unsqueeze(flat(places), {1}), updates, "none"), {sizes(x)});
}

Expr plain_slice(const Call& call) {
  const Expr begin = call.list(1);
  const Expr size = call.list(2);
  Expr x = of_rank(call[0], size.size(0));
  if (x.has_rank(0)) return x;
  const Expr end = where(size < 0, x.integer(INT64_MAX), begin + size);
  return of_rank(emit("Slice", {x, begin, end}), x.dimensions ? x.rank() : -1);
}

// ONNX lists all the widths before the data first.
Expr pad_widths(const Expr& paddings) { return flat(transpose(to_int64(paddings), {1, 0})); }

Expr padded(const Call& call, const std::string& mode) {
  Expr x = of_rank(call[0], of_rank(call[1], 2).size(0));
  if (x.has_rank(0)) return x;
  const Expr fill = call.node.op == "PadV2" ? as_scalar(call[2]) : Expr{};
  return of_rank(emit("Pad", {x, pad_widths(call[1]), fill}, {{"mode", mode}}),
                 x.dimensions ? x.rank() : -1);
}

Expr mirrored(const Call& call) {
  if (call.choice("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT") return padded(call, "reflect");
  Expr x = of_rank(call[0], of_rank(call[1], 2).size(0));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr widths = element(to_int64(call[1]), axis);
    if (widths.known() == Shape{0, 0}) continue;
    const Expr size = extent(x, axis);
    const Expr place = iota(size + sum(widths, {0})) - element(widths, 0);
    x = gather(x, smaller(larger(place, -1 - place), 2 * size - 1 - place), axis);
  }
  return x;
}

Expr reversed_sequences(const Call& call) {
  const int64_t rank = call[0].rank();
  const int64_t batch = normalize_axis(call.integer("batch_dim", 0), rank);
  const int64_t time = normalize_axis(call.node.require<int64_t>("seq_dim"), rank);
  Shape order = axes_between(0, rank);
  std::erase_if(order, [&](int64_t axis) { return axis == batch || axis == time; });
  order.insert(order.begin(), {std::min(batch, time), std::max(batch, time)});
  // ONNX Runtime leaves a row of length 0 unwritten, and 1 means the same.
  const Expr result =
      emit("ReverseSequence", {transpose(call[0], order), larger(to_int64(call[1]), 1)},
           {{"batch_axis", int64_t{batch > time}}, {"time_axis", int64_t{batch < time}}});
  Shape back(rank);
  for (int64_t axis = 0; axis < rank; ++axis) back[order[axis]] = axis;
  return transpose(result, back);
}

Expr rolled(const Call& call) {
  Expr x = call[0];
  const Expr axes = modulo(call.list(2), x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr shift = sum(where(equal(axes, axis), call.list(1), 0), {0});
    if (shift.known() == Shape{0}) continue;
    const Expr size = extent(x, axis);
    x = gather(x, modulo(iota(size) - shift, larger(size, 1)), axis);
  }
  return x;
}

}  // namespace

void add_slice_ops(Rules& rules) {
  rules.add("Slice", plain_slice);
  rules.add("StridedSlice", [](const Call& call) { return strided_slice(call, call[0]); });
  rules.add("TensorStridedSliceUpdate", updated_slice);
  rules.add("Pad PadV2", [](const Call& call) { return padded(call, "constant"); });
  rules.add("MirrorPad", mirrored);
  rules.add("ReverseV2", [](const Call& call) { return reversed(call[0], call.list(1)); });
  rules.add("Reverse", [](const Call& call) {
    return reversed(call[0], flat(emit("NonZero", {flat(call[1])})));
  });
  rules.add("ReverseSequence", reversed_sequences);
  rules.add("Roll", rolled);
}

}  // namespace shoal::tf::ops
