#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// The slot's value, or else a vector of `fallback`, one for each channel of `x`.
Wire per_channel(const Call& call, std::string_view slot, const Wire& x, double fallback) {
  return call.has(slot) ? call.in(slot)
                        : filled(call.graph, size_along(call.graph, x, 1), x.dtype, fallback);
}

Wire scaled_and_shifted(const Call& call, Wire x, int64_t axis) {
  GraphBuilder& graph = call.graph;
  const int64_t rank = x.rank();
  if (call.has("Scale")) x = graph.op("Mul", {x, along_axis(graph, call.in("Scale"), axis, rank)});
  return call.has("Bias") ? graph.op("Add", {x, along_axis(graph, call.in("Bias"), axis, rank)})
                          : x;
}

void batch_norm(Call& call) {
  const Wire x = channels_second(call, call.in("X"));
  const bool uses_batch = !call.flag("use_global_stats") &&
                          (!call.flag("is_test") || call.flag("trainable_statistics"));
  Attributes attributes = {{"epsilon", narrow_setting(call, "epsilon", 1e-5)},
                           {"momentum", narrow_setting(call, "momentum", 0.9)},
                           {"training_mode", int64_t{uses_batch}}};
  const Wires results =
      call.graph.op("BatchNormalization",
                    {x, per_channel(call, "Scale", x, 1), per_channel(call, "Bias", x, 0),
                     call.in("Mean"), call.in("Variance")},
                    std::move(attributes), uses_batch ? 3 : 1);
  call.set("Y", in_own_layout(call, results[0]));
}

void layer_norm(Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  const int64_t axis = normalize_axis(call.integer("begin_norm_axis", 1), x.rank());
  const auto shaped = [&](std::string_view slot) {
    const Wire flat = call.optional(slot);
    return !flat || axis == x.rank() - 1 ? flat : reshape(graph, flat, sizes(graph, x, axis));
  };
  const Wire scale =
      call.has("Scale") ? shaped("Scale") : filled(graph, sizes(graph, x, axis), x.dtype, 1);
  call.set("Y", graph.op("LayerNormalization", {x, scale, shaped("Bias")},
                         {{"axis", axis}, {"epsilon", narrow_setting(call, "epsilon", 1e-5)}}));
}

void group_norm(Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = channels_second(call, call.in("X"));
  const Wire groups = graph.integers({call.integer("groups")});
  Wire y = graph.op("InstanceNormalization",
                    {reshape(graph, x, Shape{0, call.integer("groups"), -1}),
                     filled(graph, groups, x.dtype, 1), filled(graph, groups, x.dtype, 0)},
                    {{"epsilon", narrow_setting(call, "epsilon", 1e-5)}});
  y = reshape(graph, y, sizes(graph, x));
  y.dimensions = x.dimensions;
  call.set("Y", in_own_layout(call, scaled_and_shifted(call, y, 1)));
}

// `x` over the root of `op` of its squares.
Wire over_root(const Call& call, const std::string& op, const Shape& axes, double epsilon) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  const Wire squares = reduce(graph, op, graph.op("Mul", {x, x}), axes, true);
  return graph.op(
      "Div",
      {x, graph.op("Sqrt", {with_scalar(graph, "Add", squares, call.number("epsilon", epsilon))})});
}

Wire local_response(const Call& call) {
  const int64_t size = call.integer("n", 5);
  // ONNX divides alpha by the size.
  const Attributes attributes = {
      {"size", size},
      {"alpha", narrow_setting(call, "alpha", 1e-4) * static_cast<float>(size)},
      {"beta", narrow_setting(call, "beta", 0.75)},
      {"bias", narrow_setting(call, "k", 2)}};
  return in_own_layout(call,
                       call.graph.op("LRN", {channels_second(call, call.in("X"))}, attributes));
}

Wire dropped_out(const Call& call) {
  GraphBuilder& graph = call.graph;
  Wire x = call.in("X");
  if (!call.flag("is_test")) {
    x = graph.op("Dropout", {x, call.scalar(DType::kFloat32, "dropout_prob", {}, 0.5),
                             graph.scalar(DType::kBool, 1)});
  }
  if (call.text("dropout_implementation", "") == "upscale_in_train") return x;
  return graph.op("Mul", {x, graph.op("Sub", {scalar_like(graph, x, 1),
                                              call.scalar(x.dtype, "dropout_prob", {}, 0.5)})});
}

// Normalises by running sums, as PaddleRec's models do.
void data_norm(Call& call) {
  GraphBuilder& graph = call.graph;
  if (call.integer("slot_dim", -1) > 0 || call.flag("enable_scale_and_shift")) {
    throw InputError("slot_dim and enable_scale_and_shift are unsupported");
  }
  const auto total = [&](const char* slot) { return graph.stop_gradient(call.in(slot)); };
  const Wire mean = graph.op("Div", {total("BatchSum"), total("BatchSize")});
  const Wire scale =
      graph.op("Sqrt", {graph.op("Div", {total("BatchSize"), total("BatchSquareSum")})});
  call.set("Y", graph.op("Mul", {graph.op("Sub", {call.in("X"), mean}), scale}));
}

}  // namespace

void add_norm_rules(Rules& rules) {
  add_rule(rules, "batch_norm sync_batch_norm", batch_norm);
  rules["layer_norm"] = layer_norm;
  rules["group_norm"] = group_norm;
  rules["data_norm"] = data_norm;
  rules["instance_norm"] = [](Call& call) {
    const Wire x = call.in("X");
    call.set("Y",
             call.graph.op("InstanceNormalization",
                           {x, per_channel(call, "Scale", x, 1), per_channel(call, "Bias", x, 0)},
                           {{"epsilon", narrow_setting(call, "epsilon", 1e-5)}}));
  };
  rules["rms_norm"] = [](Call& call) {
    const int64_t rank = call.in("X").rank();
    const Wire y =
        over_root(call, "ReduceMean",
                  axes_between(rank - std::ssize(call.integers("normalized_shape")), rank), 1e-5);
    call.set("Y", call.has("Scale") ? call.graph.op("Mul", {y, call.in("Scale")}) : y);
  };
  add_function(rules, "norm", [](Call& call) {
    return over_root(call, "ReduceSum", {call.integer("axis")}, 1e-10);
  });
  add_function(rules, "affine_channel", [](Call& call) {
    return scaled_and_shifted(call, call.in("X"), has_channels_last(call) ? -1 : 1);
  });
  add_function(rules, "lrn", local_response);
  add_function(rules, "dropout", dropped_out);
}

}  // namespace shoal::paddle
