#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// The part of `x` that the op's starts, ends and steps select, with all its dimensions.
Wire selected_part(const Call& call, const Wire& x, const Shape& dropped,
                   std::string_view step_name) {
  GraphBuilder& graph = call.graph;
  const Shape axes = call.integers("axes");
  if (axes.empty()) return x;
  const Wire starts = call.list("starts", {"StartsTensor", "StartsTensorList"});
  Wire ends = call.list("ends", {"EndsTensor", "EndsTensorList"});
  const auto replace_ends = [&](const Wire& condition, int64_t end) {
    ends = graph.op("Where", {condition, graph.integers({end}), ends});
  };
  if (!dropped.empty()) {
    // x[i] is saved as x[i:i + 1], even when i turns out to be -1.
    Shape is_dropped(axes.size());
    std::ranges::transform(axes, is_dropped.begin(),
                           [&](int64_t axis) { return std::ranges::count(dropped, axis); });
    replace_ends(graph.op("And", {with_scalar(graph, "Equal", starts, -1),
                                  graph.cast(graph.integers(is_dropped), DType::kBool)}),
                 INT64_MAX);
  }
  Wire steps;
  if (!step_name.empty()) {
    steps = call.list(step_name, {"StridesTensor", "StridesTensorList", "StepsTensorList"});
    // Going backwards, -1 is before the first element.
    replace_ends(graph.op("And", {with_scalar(graph, "Less", steps, 0),
                                  with_scalar(graph, "Equal", ends, -1)}),
                 INT64_MIN);
  }
  Wire part = graph.op("Slice", {x, starts, ends, graph.integers(axes), steps});
  if (!x.dimensions || (starts.content && ends.content && part.dimensions)) return part;
  part.dimensions = x.dimensions;
  for (const int64_t axis : axes) (*part.dimensions)[normalize_axis(axis, x.rank())] = {};
  return part;
}

Wire sliced(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("Input");
  const Shape dropped = call.integers("decrease_axis", Shape{});
  if (!x.is_sequence) {
    return squeeze(graph, selected_part(call, x, dropped, call.op.type == "slice" ? "" : "strides"),
                   dropped);
  }
  if (dropped.empty()) throw InputError("a range of a tensor array is unsupported");
  return graph.op("SequenceAt",
                  {x, as_scalar(graph, call.list("starts", {"StartsTensor", "StartsTensorList"}))});
}

// Slicing the elements' numbers tells which of them to replace.
Wire with_part_set(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("Input");
  const Wire shape = sizes(graph, x);
  Wire numbers = reshape(graph, count_to(graph, graph.op("Size", {x})), shape);
  numbers.dimensions = x.dimensions;
  const Shape dropped = call.integers("decrease_axes", Shape{});
  const Wire part = squeeze(graph, selected_part(call, numbers, dropped, "steps"), dropped);
  const Wire places = unsqueeze(graph, part, call.integers("none_axes", Shape{}));
  const Wire value =
      call.has("ValueTensor")
          ? graph.cast(call.in("ValueTensor"), x.dtype)
          : reshape(graph, graph.constant(listed_values(call, x.dtype)), call.integers("shape"));
  const Wire updates = spread(graph, value, sizes(graph, places));
  const auto flat = [&](const Wire& it) { return reshape(graph, it, Shape{-1}); };
  Wire result =
      reshape(graph, graph.op("ScatterElements", {flat(x), flat(places), flat(updates)}), shape);
  result.dimensions = x.dimensions;
  return result;
}

Wire flipped(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Shape axes = call.integers("axis");
  const Wire back = graph.integers(Shape(axes.size(), -1));
  return graph.op("Slice", {call.in("X"), back, graph.integers(Shape(axes.size(), INT64_MIN)),
                            graph.integers(axes), back});
}

Wire rolled(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire shifts = call.list("shifts", {"ShiftsTensor"});
  Shape axes = call.integers("axis", Shape{});
  Wire x = axes.empty() ? reshape(graph, call.in("X"), Shape{-1}) : call.in("X");
  if (axes.empty()) axes = {0};
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Wire size = size_along(graph, x, axes[i]);
    const Wire sources =
        graph.op("Mod", {graph.op("Sub", {count_to(graph, size), pick(graph, shifts, i)}), size});
    x = graph.op("Gather", {x, sources}, {{"axis", axes[i]}});
  }
  x = reshape(graph, x, sizes(graph, call.in("X")));
  x.dimensions = call.in("X").dimensions;
  return x;
}

Wire interleaved(const Call& call) {
  GraphBuilder& graph = call.graph;
  if (call.has("RepeatsTensor")) throw InputError("a tensor of counts is unsupported");
  const Wire x = call.in("X");
  const int64_t axis = call.integer("dim", 0);
  const Wire repeats = call.list("Repeats");
  const Wire places = count_to(graph, graph.op("Mul", {size_along(graph, x, axis), repeats}));
  return graph.op("Gather", {x, graph.op("Div", {places, repeats})}, {{"axis", axis}});
}

}  // namespace

void add_slice_rules(Rules& rules) {
  add_function(rules, "slice strided_slice", sliced);
  add_function(rules, "set_value", with_part_set);
  add_function(rules, "flip reverse", flipped);
  add_function(rules, "roll", rolled);
  add_function(rules, "repeat_interleave", interleaved);
  add_function(rules, "tril triu tril_triu", [](Call& call) {
    return call.graph.op("Trilu", {call.in("X"), call.scalar(DType::kInt64, "diagonal", {}, 0)},
                         {{"upper", int64_t{!call.flag("lower", call.op.type == "tril")}}});
  });
}

}  // namespace shoal::paddle
