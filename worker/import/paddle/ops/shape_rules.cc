#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// Inference gives up on a shape that is only partly constant, as [batch, 12, 64] is.
Wire with_listed_sizes(const Call& call, Wire result, Call::SlotNames slots) {
  for (const std::string_view slot : slots) {
    const Wires items = call.all(slot);
    if (items.size() < 2 || !result.dimensions || result.rank() != std::ssize(items)) continue;
    for (size_t i = 0; i < items.size(); ++i) {
      const Shape size = items[i].content ? known_integers(items[i], slot) : Shape{};
      if (size.size() == 1 && size[0] > 0) (*result.dimensions)[i].size = size[0];
    }
  }
  return result;
}

Wire reshaped(const Call& call) {
  const Wire shape = call.list("shape", {"ShapeTensor", "Shape"});
  Wire result = call.graph.op("Reshape", {call.in("X"), shape});
  if (!result.dimensions && shape.size(0) >= 0)
    result.dimensions.emplace(checked_count(shape.size(0), "axes"));
  return with_listed_sizes(call, result, {"ShapeTensor", "shape"});
}

// Paddle leaves an axis alone if its size is not 1.
Wire squeezed(const Call& call) {
  GraphBuilder& graph = call.graph;
  Wire x = call.in("X");
  if (x.rank() == 0) return x;
  Shape listed = call.integers("axes", Shape{});
  for (int64_t& axis : listed) axis = normalize_axis(axis, x.rank());
  Shape certain;
  Shape is_doubtful(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!listed.empty() && std::ranges::count(listed, axis) == 0) continue;
    if (x.size(axis) == 1) certain.push_back(axis);
    is_doubtful[axis] = int64_t{x.size(axis) < 0};
  }
  const int64_t doubts = std::ranges::count(is_doubtful, 1);
  if (doubts == 0) return squeeze(graph, x, certain);
  for (const int64_t axis : certain) is_doubtful[axis] = 1;
  const Wire shape = sizes(graph, x);
  const Wire stays =
      graph.op("Not", {graph.op("And", {with_scalar(graph, "Equal", shape, 1),
                                        graph.cast(graph.integers(is_doubtful), DType::kBool)})});
  Wire result = graph.op(
      "Reshape", {x, graph.op("Gather", {shape, pick(graph, graph.op("NonZero", {stays}), 0)})},
      {{"allowzero", int64_t{1}}});
  // Later ops need a rank. Axes that were named are taken to go, and others to stay.
  result.dimensions.emplace();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (is_doubtful[axis] == 0 || (listed.empty() && x.size(axis) < 0))
      result.dimensions->push_back({x.size(axis)});
  }
  return result;
}

Wire unsqueezed(const Call& call) {
  Wire x = call.in("X");
  // Each axis counts in the result of those before it.
  for (const int64_t axis :
       known_integers(call.list("axes", {"AxesTensorList", "AxesTensor"}), "its axes")) {
    x = unsqueeze(call.graph, x, {axis});
  }
  return x;
}

Wire flattened_range(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  if (x.rank() == 0) return unsqueeze(graph, x, {0});
  const int64_t begin = normalize_axis(call.integer("start_axis", 1), x.rank());
  const int64_t end = normalize_axis(call.integer("stop_axis", 1), x.rank()) + 1;
  if (begin == 1 && end == x.rank()) return as_matrix(graph, x, 1);
  return regroup(graph, x, begin, end,
                 reduce(graph, "ReduceProd", sizes(graph, x, begin, end), {0}, true));
}

int64_t axis_setting(const Call& call) {
  const Shape axis = call.has("AxisTensor") ? known_integers(call.in("AxisTensor"), "its axis")
                                            : call.integers("axis", Shape{0});
  if (axis.size() != 1) throw InputError("it needs one axis");
  return axis[0];
}

// The operands as one tensor, along an axis of theirs or a new one. They may be a tensor array.
Wire joined(const Call& call, bool adds_axis) {
  GraphBuilder& graph = call.graph;
  const int64_t axis = axis_setting(call);
  Wires parts = call.all("X");
  if (parts.size() == 1 && parts[0].is_sequence) {
    return graph.op("ConcatFromSequence", parts,
                    {{"axis", axis}, {"new_axis", int64_t{adds_axis}}});
  }
  // Paddle skips an empty vector, whatever the rank of the others.
  if (!adds_axis && parts.size() > 1) {
    std::erase_if(
        parts, [](const Wire& it) { return it.dimensions && it.rank() == 1 && it.size(0) == 0; });
  }
  for (Wire& part : parts) {
    if (adds_axis || (part.dimensions && part.rank() == 0)) part = unsqueeze(graph, part, {axis});
  }
  return concat(graph, parts, axis);
}

void split_parts(Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  const int64_t axis = axis_setting(call);
  const int64_t count = std::ssize(names_in(call.op.outputs, "Out"));
  if (call.integer("num", 0) > 0) return call.set_all("Out", equal_parts(graph, x, axis, count));
  Wire lengths = call.list("sections", {"SectionsTensorList"});
  if (!lengths.content || std::ranges::count(known_integers(lengths, "sections"), -1) > 0) {
    const Wire listed =
        with_scalar(graph, "Add", reduce(graph, "ReduceSum", lengths, {0}, true), 1);
    lengths = graph.op("Where", {with_scalar(graph, "Equal", lengths, -1),
                                 graph.op("Sub", {size_along(graph, x, axis), listed}), lengths});
  }
  Wires parts = graph.op("Split", {x, lengths}, {{"axis", axis}}, count);
  for (Wire& part : parts) {
    if (!part.dimensions && x.dimensions) part.dimensions.emplace(x.rank());
  }
  call.set_all("Out", parts);
}

void unstacked(Call& call) {
  const char* slot = call.wants("Y") ? "Y" : "Out";
  const int64_t axis = axis_setting(call);
  const int64_t count = std::ssize(names_in(call.op.outputs, slot));
  Wires parts = equal_parts(call.graph, call.in("X"), axis, count);
  for (Wire& part : parts) part = squeeze(call.graph, part, {axis});
  call.set_all(slot, parts);
}

Wire expanded(GraphBuilder& graph, const Wire& x, const Wire& shape) {
  // -1 keeps a size, as 1 does in ONNX.
  return spread(graph, x, graph.op("Abs", {shape}));
}

Wire tiled(GraphBuilder& graph, Wire x, Wire counts) {
  const int64_t given = checked_count(counts.size(0), "repeat counts");
  if (given < x.rank())
    counts = concat(graph, {graph.integers(Shape(x.rank() - given, 1)), counts});
  x = unsqueeze(graph, x, axes_between(0, given - x.rank()));
  return graph.op("Tile", {x, counts});
}

void mesh_grid(Call& call) {
  GraphBuilder& graph = call.graph;
  Wires grids = call.all("X");
  Wires lengths(grids.size());
  std::ranges::transform(grids, lengths.begin(), [&](const Wire& it) {
    return size_along(graph, reshape(graph, it, Shape{-1}), 0);
  });
  const Wire shape = concat(graph, lengths);
  for (int64_t i = 0; i < std::ssize(grids); ++i) {
    grids[i] = expanded(graph, along_axis(graph, grids[i], i, std::ssize(grids)), shape);
  }
  call.set_all("Out", grids);
}

void broadcast_together(Call& call) {
  GraphBuilder& graph = call.graph;
  Wires parts = call.all("X");
  Wire widest = graph.scalar(DType::kBool, 0);
  for (const Wire& part : parts) widest = spread(graph, widest, sizes(graph, part));
  for (Wire& part : parts) part = spread(graph, part, sizes(graph, widest));
  call.set_all("Out", parts);
}

}  // namespace

void add_shape_rules(Rules& rules) {
  rules["assign"] = [](Call& call) { call.set_all("Out", call.all("X")); };
  add_function(rules, "print", [](Call& call) { return call.in("In"); });
  add_function(rules, "share_data", [](Call& call) {
    return call.graph.stop_gradient(call.in(call.has("X") ? "X" : "Input"));
  });
  add_function(rules, "list_item", [](Call& call) {
    const Wires items = call.all("X");
    return items[normalize_axis(call.integer("index"), std::ssize(items))];
  });
  add_function(rules, "shape", [](Call& call) {
    return call.graph.cast(sizes(call.graph, call.in("Input")), DType::kInt32);
  });
  add_function(rules, "shape64", [](Call& call) { return sizes(call.graph, call.in("Input")); });
  add_function(rules, "size", [](Call& call) { return call.graph.op("Size", {call.in("Input")}); });
  add_function(rules, "reshape reshape2", reshaped);
  add_function(rules, "squeeze squeeze2", squeezed);
  add_function(rules, "unsqueeze unsqueeze2", unsqueezed);
  add_function(rules, "flatten flatten2", [](Call& call) {
    return as_matrix(call.graph, call.in("X"), call.integer("axis", 1));
  });
  add_function(rules, "flatten_contiguous_range", flattened_range);
  add_function(rules, "transpose transpose2", [](Call& call) {
    Shape order = call.integers("axis");
    for (int64_t& axis : order) axis = normalize_axis(axis, std::ssize(order));
    return transpose(call.graph, call.in("X"), order);
  });
  add_function(rules, "concat", [](Call& call) { return joined(call, false); });
  add_function(rules, "tensor_array_to_tensor",
               [](Call& call) { return joined(call, call.flag("use_stack")); });
  rules["stack"] = [](Call& call) { call.set("Y", joined(call, true)); };
  rules["split"] = split_parts;
  add_rule(rules, "unstack unbind", unstacked);
  add_function(rules, "expand_v2", [](Call& call) {
    const Wire shape = call.list("shape", {"Shape", "expand_shapes_tensor"});
    return with_listed_sizes(call, expanded(call.graph, call.in("X"), shape),
                             {"expand_shapes_tensor", "shape"});
  });
  add_function(rules, "expand_as_v2", [](Call& call) {
    return expanded(call.graph, call.in("X"),
                    call.has("Y") ? sizes(call.graph, call.in("Y")) : call.list("target_shape"));
  });
  add_function(rules, "expand_as", [](Call& call) {
    GraphBuilder& graph = call.graph;
    return tiled(
        graph, call.in("X"),
        graph.op("Div", {sizes(graph, call.in("target_tensor")), sizes(graph, call.in("X"))}));
  });
  add_function(rules, "expand", [](Call& call) {
    return tiled(call.graph, call.in("X"),
                 call.list("expand_times", {"ExpandTimes", "expand_times_tensor"}));
  });
  add_function(rules, "tile", [](Call& call) {
    return tiled(call.graph, call.in("X"),
                 call.list("repeat_times", {"RepeatTimes", "repeat_times_tensor"}));
  });
  rules["meshgrid"] = mesh_grid;
  rules["broadcast_tensors"] = broadcast_together;
}

}  // namespace shoal::paddle
