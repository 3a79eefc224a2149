#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

Attributes resize_attributes(const Call& call) {
  const std::string& type = call.op.type;
  const bool is_nearest = type.starts_with("nearest");
  const bool is_cubic = type.starts_with("bicubic");
  const bool aligns_corners = call.flag("align_corners", true);
  const bool is_centred = is_cubic || (!is_nearest && call.integer("align_mode", 1) == 0);
  return {{"mode", std::string(is_nearest ? "nearest"
                               : is_cubic ? "cubic"
                                          : "linear")},
          {"nearest_mode", std::string(aligns_corners ? "round_prefer_ceil" : "floor")},
          {"coordinate_transformation_mode", std::string(aligns_corners ? "align_corners"
                                                         : is_centred   ? "pytorch_half_pixel"
                                                                        : "asymmetric")}};
}

// One for each spatial axis, or none.
Wire resize_factors(const Call& call, int64_t axes) {
  GraphBuilder& graph = call.graph;
  const std::vector<double> listed = call.numbers("scale", std::vector<double>{});
  if (!call.has("Scale") && (listed.empty() || listed[0] <= 0)) return {};
  const Wire factors =
      call.has("Scale") ? call.in("Scale") : graph.constant(Tensor::vector(listed));
  return graph.op("Expand", {reshape(graph, graph.cast(factors, DType::kFloat32), Shape{-1}),
                             graph.integers({axes})});
}

Wire interpolated(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = channels_second(call, call.in("X"));
  const int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3) throw InputError("its input has {} dimensions", x.rank());
  const Wire factors = resize_factors(call, axes);
  Wire wanted;
  if (call.has("SizeTensor") || call.has("OutSize")) {
    wanted = call.list("", {"SizeTensor", "OutSize"});
  } else if (!factors) {
    const Shape listed = {call.integer("out_d", -1), call.integer("out_h", -1),
                          call.integer("out_w", -1)};
    wanted = graph.integers({listed.end() - axes, listed.end()});
  } else if (!call.op.type.ends_with("_v2") || call.flag("align_corners", true)) {
    // These place their samples by the sizes, not by the factors.
    wanted = graph.cast(graph.op("Mul", {graph.cast(sizes(graph, x, 2), DType::kFloat32), factors}),
                        DType::kInt64);
  }
  Wire y =
      wanted ? graph.op("Resize", {x, {}, {}, concat(graph, {sizes(graph, x, 0, 2), wanted})},
                        resize_attributes(call))
             : graph.op(
                   "Resize",
                   {x, {}, concat(graph, {graph.constant(Tensor::vector<float>({1, 1})), factors})},
                   resize_attributes(call));
  if (!y.dimensions) y.dimensions.emplace(x.rank());
  if (y.rank() == x.rank()) std::copy_n(x.dimensions->begin(), 2, y.dimensions->begin());
  return in_own_layout(call, y);
}

// `pairs` holds what goes before and after each of `axes`.
Wire padded(const Call& call, const Wire& pairs, const Shape& axes) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  const std::map<std::string, std::string> modes = {{"constant", "constant"},
                                                    {"reflect", "reflect"},
                                                    {"edge", "edge"},
                                                    {"replicate", "edge"},
                                                    {"circular", "wrap"}};
  const auto mode = modes.find(call.text("mode", "constant"));
  if (mode == modes.end()) throw InputError("mode '{}' is unknown", call.text("mode"));
  // The other axes take a 0 from past the end.
  Shape order(2 * x.rank(), 2 * std::ssize(axes));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    order[normalize_axis(axes[i], x.rank())] = 2 * i;
    order[normalize_axis(axes[i], x.rank()) + x.rank()] = 2 * i + 1;
  }
  const Wire pads =
      graph.op("Gather", {concat(graph, {pairs, graph.integers({0})}), graph.integers(order)});
  const Wire value = call.scalar(x.dtype, call.op.type == "pad3d" ? "value" : "pad_value", {}, 0);
  Wire y = graph.op("Pad", {x, pads, value}, {{"mode", mode->second}});
  if (!y.dimensions) y.dimensions.emplace(x.rank());
  return y;
}

Wire pixels_to_channels(const Call& call) {
  GraphBuilder& graph = call.graph;
  const int64_t factor = checked_count(call.integer("downscale_factor"), "pixels");
  Wire x = channels_second(call, call.in("X"));
  for (const int64_t axis : {3, 2})
    x = regroup(graph, x, axis, axis + 1, graph.integers({-1, factor}));
  return in_own_layout(
      call, regroup(graph, transpose(graph, x, {0, 1, 3, 5, 2, 4}), 1, 4, graph.integers({-1})));
}

Wire shuffled_channels(const Call& call) {
  GraphBuilder& graph = call.graph;
  const int64_t groups = call.integer(call.has_attribute("groups") ? "groups" : "group");
  const Wire x = channels_second(call, call.in("X"));
  const Wire grouped = regroup(graph, x, 1, 2, graph.integers({groups, -1}));
  return in_own_layout(
      call, regroup(graph, move_axis(graph, grouped, 1, 2), 1, 3, size_along(graph, x, 1)));
}

}  // namespace

void add_image_rules(Rules& rules) {
  for (const char* kind : {"nearest", "linear", "bilinear", "bicubic", "trilinear"}) {
    add_function(rules, fmt::format("{0}_interp {0}_interp_v2", kind), interpolated);
  }
  add_function(rules, "pad", [](Call& call) {
    return padded(call, call.list("paddings"), axes_between(0, call.in("X").rank()));
  });
  add_function(rules, "pad2d", [](Call& call) {
    return padded(call, call.list("paddings", {"Paddings"}),
                  has_channels_last(call) ? Shape{1, 2} : Shape{2, 3});
  });
  add_function(rules, "pad3d", [](Call& call) {
    return padded(call, call.list("paddings", {"Paddings"}),
                  has_channels_last(call) ? Shape{3, 2, 1} : Shape{4, 3, 2});
  });
  add_function(rules, "pixel_shuffle", [](Call& call) {
    return in_own_layout(call, call.graph.op("DepthToSpace", {channels_second(call, call.in("X"))},
                                             {{"blocksize", call.integer("upscale_factor")},
                                              {"mode", std::string("CRD")}}));
  });
  add_function(rules, "pixel_unshuffle", pixels_to_channels);
  add_function(rules, "channel_shuffle shuffle_channel", shuffled_channels);
  add_function(rules, "maxout", [](Call& call) {
    const int64_t axis = normalize_axis(call.integer("axis", 1), call.in("X").rank());
    const Wire grouped = regroup(call.graph, call.in("X"), axis, axis + 1,
                                 call.graph.integers({-1, call.integer("groups")}));
    return reduce(call.graph, "ReduceMax", grouped, {axis + 1}, false);
  });
  rules["grid_sampler"] = [](Call& call) {
    call.set("Output",
             call.graph.op(
                 "GridSample", {call.in("X"), call.in("Grid")},
                 {{"mode", std::string(call.text("mode", "") == "nearest" ? "nearest" : "linear")},
                  {"padding_mode", call.text("padding_mode", "zeros")},
                  {"align_corners", int64_t{call.flag("align_corners", true)}}}));
  };
}

}  // namespace shoal::paddle
