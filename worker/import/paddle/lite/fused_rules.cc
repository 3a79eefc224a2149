#include "worker/import/paddle/lite/lite_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

Wire fused_affine(const Call& call, const Wire& x, const char* scale, const char* bias) {
  const Wire scaled = with_scalar(call.graph, "Mul", x, call.number(scale));
  return with_scalar(call.graph, "Add", scaled, call.number(bias));
}

Wire leaky(const Call& call, const Wire& x, const char* slope) {
  return call.graph.op("LeakyRelu", {x}, {{"alpha", static_cast<float>(call.number(slope))}});
}

// As `activation_type` names it, with its one setting in `alpha`.
Wire with_activation_type(const Call& call, const Wire& x) {
  const std::string type = call.text("activation_type", "");
  if (type == "relu6") return clamp(call.graph, x, 0, call.number("alpha", 6));
  if (type == "leaky_relu") return leaky(call, x, "alpha");
  if (type == "prelu") return prelu(call.graph, x, call.in("Alpha"), call.text("prelu_mode"));
  if (type.empty() || type == "relu") return activate(call, type, x);
  throw InputError("the fused activation '{}' is not supported", type);
}

Wire with_conv_activation(const Call& call, const Wire& x) {
  GraphBuilder& graph = call.graph;
  if (!call.flag("with_act")) return call.flag("fuse_relu") ? graph.op("Relu", {x}) : x;
  const std::string type = call.text("act_type");
  if (type == "relu6") return clamp(graph, x, 0, call.number("fuse_brelu_threshold", 6));
  if (type == "relu1") return clamp(graph, x, 0, 1);
  if (type == "leaky_relu") return leaky(call, x, "leaky_relu_alpha");
  if (type == "prelu") return prelu(graph, x, call.in("Prelu_alpha"), call.text("prelu_mode"));
  if (type == "hard_sigmoid") return clamp(graph, fused_affine(call, x, "slope", "offset"), 0, 1);
  if (type == "swish") {
    const Wire scaled = with_scalar(graph, "Mul", x, call.number("swish_scale"));
    return graph.op("Mul", {x, graph.op("Sigmoid", {scaled})});
  }
  if (type != "hard_swish") return activate(call, type, x);
  const double offset = call.number("hard_swish_offset");
  const double threshold = call.number("hard_swish_threshold");
  const double scale = call.number("hard_swish_scale");
  return hard_swish(graph, x, offset, threshold, scale);
}

Wire after_convolution(const Call& call, const Wire& x) {
  Wire y = activate(call, call.text("scale_activation_type", ""), with_conv_activation(call, x));
  const std::string next = call.text("fuse_elementwise_op_type", "");
  if (next.empty()) return y;
  Wire sum = call.graph.op("Add", {y, call.in("SecondInput")});
  if (next == "elementwise_add") return sum;
  if (next == "fusion_elementwise_add_activation") return call.graph.op("Relu", {sum});
  throw InputError("the fused op '{}' is not supported", next);
}

Wire after_scale(const Call& call, const Wire& x) {
  const Wire y = with_activation_type(call, x);
  return call.flag("fuse_scaleact") ? fused_affine(call, y, "scale1", "bias1") : y;
}

Wire after_elementwise(const Call& call, const Wire& x) {
  if (!call.flag("fuse_scale")) return x;
  return with_activation_type(call, fused_affine(call, x, "scale", "bias"));
}

Wire lite_fc(Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("Input");
  Wire weight = call.in("W");
  if (weight.rank() != 2) throw InputError("W has {} dimensions, not 2", weight.rank());
  if (call.flag("padding_weights")) {
    weight = slice(graph, slice(graph, weight, 0, 0, -4), 1, 0, -4);
  }
  Wire rows = x;
  if (!call.text("op_type", "").starts_with("matmul")) {
    const int64_t kept = call.integer("in_num_col_dims", 1);
    if (kept < 1 || kept >= x.rank()) {
      throw InputError("in_num_col_dims is {}, but Input has {} dimensions", kept, x.rank());
    }
    Shape shape(kept, 0);
    shape.push_back(weight.size(0));
    if (kept + 1 < x.rank()) rows = reshape(graph, x, shape);
  }
  return with_activation_type(call, plus_bias(call, graph.op("MatMul", {rows, weight})));
}

// Between devices or layouts, which leaves the logical tensor as it is.
void lite_copy(Call& call) {
  if (call.integer("process_type", 0) == 1) {
    throw InputError("OpenCL's conversion of 8-bit images is not supported");
  }
  if (call.has("InputArray")) return call.set("OutArray", call.in("InputArray"));
  call.set("Out", call.in("Input"));
}

// The rule `base`, and then `finish` on one of its results.
Rule followed_by(Rule base, const char* slot, Wire (*finish)(const Call&, const Wire&)) {
  return [base = std::move(base), slot, finish](Call& call) {
    base(call);
    call.set(slot, finish(call, call.result(slot)));
  };
}

}  // namespace

void add_fused_rules(Rules& rules) {
  const auto extend = [&](const std::string& type, const char* slot, auto finish) {
    if (rules.contains(type)) rules[type] = followed_by(rules[type], slot, finish);
  };
  for (const char* type :
       {"conv2d", "depthwise_conv2d", "conv3d", "conv2d_transpose", "depthwise_conv2d_transpose"}) {
    extend(type, "Output", after_convolution);
  }
  for (const char* name : {"add", "sub", "mul", "div", "max", "min", "pow"}) {
    const std::string type = fmt::format("elementwise_{}", name);
    extend(type, "Out", after_elementwise);
    rules[fmt::format("fusion_{}_activation", type)] = followed_by(
        rules.at(type), "Out",
        [](const Call& call, const Wire& x) { return activate(call, call.text("act_type"), x); });
  }
  extend("scale", "Out", after_scale);
  extend("instance_norm", "Y", with_activation_type);
  extend("greater_than", "Out", [](const Call& call, const Wire& x) {
    return call.flag("fuse_greater_than") ? call.graph.cast(x, DType::kFloat32) : x;
  });
  rules["fc"] = gives_out(lite_fc);
  for (const char* type : {"io_copy", "io_copy_once", "layout", "layout_once"})
    rules[type] = lite_copy;
}

}  // namespace shoal::paddle
