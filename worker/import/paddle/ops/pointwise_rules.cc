#include <array>
#include <numbers>
#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// Short names for the arithmetic of one activation.
struct Pointwise {
  const Call& call;
  Wire x;

  Wire op(const std::string& type, const Wires& inputs) const {
    return call.graph.op(type, inputs);
  }
  Wire of(const std::string& type) const { return op(type, {x}); }
  Wire constant(double value) const { return scalar_like(call.graph, x, value); }
  Wire setting(std::string_view name, double fallback) const {
    return constant(call.number(name, fallback));
  }
  Wire times(const Wire& y, double factor) const {
    return factor == 1 ? y : op("Mul", {y, constant(factor)});
  }
  // An op whose float attributes are given as ONNX's name, Paddle's name and its default.
  Wire with(const std::string& type,
            std::initializer_list<std::tuple<const char*, const char*, double>> settings) const {
    Attributes attributes;
    for (const auto& [key, name, fallback] : settings) {
      attributes[key] = narrow_setting(call, name, fallback);
    }
    return call.graph.op(type, {x}, std::move(attributes));
  }
};

Wire softplus(const Pointwise& p) {
  const double beta = p.call.number("beta", 1);
  const Wire scaled = p.times(p.x, beta);
  return p.op("Where", {p.op("Greater", {scaled, p.setting("threshold", 20)}), p.x,
                        p.times(p.op("Softplus", {scaled}), 1 / beta)});
}

// Halves go away from zero in a ProgramDesc, and to the even neighbour since Paddle 3.1.
Wire rounded(const Pointwise& p) {
  if (!is_real(p.x)) return p.x;
  const double factor = std::pow(10.0, p.call.number("decimals", 0));
  const Wire scaled = p.times(p.x, factor);
  const Wire whole =
      p.call.has_attribute("decimals")
          ? p.op("Round", {scaled})
          : p.op("Mul",
                 {p.of("Sign"), p.op("Floor", {p.op("Add", {p.of("Abs"), p.constant(0.5)})})});
  return factor == 1 ? whole : p.op("Div", {whole, p.constant(factor)});
}

Wire logit(const Pointwise& p) {
  const double margin = p.call.number("eps", 1e-6);
  const Wire x = margin > 0 ? clamp(p.call.graph, p.x, margin, 1 - margin) : p.x;
  return p.op("Log", {p.op("Div", {x, p.op("Sub", {p.constant(1), x})})});
}

struct Formula {
  std::string_view type;
  Wire (*compute)(const Pointwise&);
};

// Ops that ONNX has under the same name, with a capital.
constexpr auto kSameInOnnx = std::to_array<std::string_view>(
    {"abs",  "acos", "acosh", "asin",     "asinh", "atan",       "atanh", "cos",
     "cosh", "erf",  "exp",   "log",      "mish",  "reciprocal", "relu",  "sigmoid",
     "sign", "sin",  "sinh",  "softsign", "sqrt",  "tan",        "tanh"});

using P = const Pointwise&;
constexpr auto kFormulas = std::to_array<Formula>({
    {"ceil", [](P p) { return is_real(p.x) ? p.of("Ceil") : p.x; }},
    {"floor", [](P p) { return is_real(p.x) ? p.of("Floor") : p.x; }},
    {"trunc",
     [](P p) {
       return is_real(p.x) ? p.op("Mul", {p.of("Sign"), p.op("Floor", {p.of("Abs")})}) : p.x;
     }},
    {"round", rounded},
    {"rint", [](P p) { return p.of("Round"); }},
    {"square", [](P p) { return p.op("Mul", {p.x, p.x}); }},
    {"rsqrt", [](P p) { return p.op("Reciprocal", {p.of("Sqrt")}); }},
    {"pow",
     [](P p) {
       return p.op("Pow", {p.x, p.call.scalar(p.x.dtype, "factor", {"FactorTensor"}, 1)});
     }},
    {"expm1", [](P p) { return p.op("Sub", {p.of("Exp"), p.constant(1)}); }},
    {"log1p", [](P p) { return p.op("Log", {p.op("Add", {p.x, p.constant(1)})}); }},
    {"log2", [](P p) { return p.times(p.of("Log"), std::numbers::log2e); }},
    {"log10", [](P p) { return p.times(p.of("Log"), std::numbers::log10e); }},
    {"logit", logit},
    {"logical_not", [](P p) { return p.op("Not", {p.call.graph.cast(p.x, DType::kBool)}); }},
    {"bitwise_not", [](P p) { return p.of(p.x.dtype == DType::kBool ? "Not" : "BitwiseNot"); }},
    {"isnan_v2",
     [](P p) {
       return p.op("IsNaN", {is_real(p.x) ? p.x : p.call.graph.cast(p.x, DType::kFloat32)});
     }},
    {"isinf_v2",
     [](P p) {
       return p.op("IsInf", {is_real(p.x) ? p.x : p.call.graph.cast(p.x, DType::kFloat32)});
     }},
    {"isfinite_v2", [](P p) { return p.op("Equal", {p.op("Sub", {p.x, p.x}), p.constant(0)}); }},
    {"relu6", [](P p) { return clamp(p.call.graph, p.x, 0, p.call.number("threshold", 6)); }},
    {"brelu",
     [](P p) {
       return clamp(p.call.graph, p.x, p.call.number("t_min", 0), p.call.number("t_max", 24));
     }},
    {"leaky_relu", [](P p) { return p.with("LeakyRelu", {{"alpha", "alpha", 0.02}}); }},
    {"elu", [](P p) { return p.with("Elu", {{"alpha", "alpha", 1}}); }},
    {"celu", [](P p) { return p.with("Celu", {{"alpha", "alpha", 1}}); }},
    {"selu",
     [](P p) {
       return p.with("Selu", {{"alpha", "alpha", 1.6732632423543772},
                              {"gamma", "scale", 1.0507009873554805}});
     }},
    {"hard_sigmoid",
     [](P p) { return p.with("HardSigmoid", {{"alpha", "slope", 0.2}, {"beta", "offset", 0.5}}); }},
    {"hard_swish",
     [](P p) {
       return hard_swish(p.call.graph, p.x, p.call.number("offset", 3),
                         p.call.number("threshold", 6), p.call.number("scale", 6));
     }},
    {"swish",
     [](P p) {
       return p.op("Mul", {p.x, p.op("Sigmoid", {p.times(p.x, p.call.number("beta", 1))})});
     }},
    {"silu", [](P p) { return p.op("Mul", {p.x, p.of("Sigmoid")}); }},
    {"gelu",
     [](P p) {
       return p.call.graph.op(
           "Gelu", {p.x},
           {{"approximate", std::string(p.call.flag("approximate") ? "tanh" : "none")}});
     }},
    {"softplus", softplus},
    {"logsigmoid", [](P p) { return p.op("Neg", {p.op("Softplus", {p.of("Neg")})}); }},
    {"soft_relu",
     [](P p) {
       const double bound = p.call.number("threshold", 40);
       return p.op("Softplus", {clamp(p.call.graph, p.x, -bound, bound)});
     }},
    {"stanh",
     [](P p) {
       return p.times(p.op("Tanh", {p.times(p.x, p.call.number("scale_a", 0.67))}),
                      p.call.number("scale_b", 1.7159));
     }},
    {"tanh_shrink", [](P p) { return p.op("Sub", {p.x, p.of("Tanh")}); }},
    {"hard_shrink", [](P p) { return p.with("Shrink", {{"lambd", "threshold", 0.5}}); }},
    {"softshrink",
     [](P p) { return p.with("Shrink", {{"lambd", "lambda", 0.5}, {"bias", "lambda", 0.5}}); }},
    {"thresholded_relu",
     [](P p) {
       return p.op("Where",
                   {p.op("Greater", {p.x, p.setting("threshold", 1)}), p.x, p.setting("value", 0)});
     }},
});

Wire apply_pointwise(std::string type, const Pointwise& operand) {
  const auto formula = std::ranges::find(kFormulas, type, &Formula::type);
  if (formula != kFormulas.end()) return formula->compute(operand);
  if (!is_pointwise(type)) throw InputError("activation '{}' is unsupported", type);
  type[0] = static_cast<char>(std::toupper(type[0]));
  const bool takes_integers = type == "Abs" || type == "Sign" || type == "Relu";
  return operand.op(type, {takes_integers || is_real(operand.x)
                               ? operand.x
                               : operand.call.graph.cast(operand.x, DType::kFloat32)});
}

Wire scaled(const Call& call) {
  GraphBuilder& graph = call.graph;
  Wire x = call.in("X");
  // Paddle's casts in a program stand for Python's promotion, so a bool may arrive here.
  const DType dtype = x.dtype;
  if (dtype == DType::kBool) x = graph.cast(x, DType::kInt32);
  const Wire factor = call.scalar(x.dtype, "scale", {"ScaleTensor"}, 1);
  const double bias = call.number("bias", 0);
  const bool is_bias_last = call.flag("bias_after_scale", true);
  if (bias != 0 && !is_bias_last) x = with_scalar(graph, "Add", x, bias);
  if (!factor.content || factor.content->to_vector<double>()[0] != 1)
    x = graph.op("Mul", {x, factor});
  return graph.cast(bias != 0 && is_bias_last ? with_scalar(graph, "Add", x, bias) : x, dtype);
}

}  // namespace

bool is_pointwise(std::string_view type) {
  return std::ranges::count(kSameInOnnx, type) +
             std::ranges::count(kFormulas, type, &Formula::type) >
         0;
}

Wire activate(const Call& call, std::string_view name, const Wire& x) {
  if (name.empty() || name == "identity") return x;
  const Op without_attributes;
  return apply_pointwise(std::string(name), {Call(call.translator, without_attributes), x});
}

Wire prelu(GraphBuilder& graph, const Wire& x, const Wire& alpha, std::string_view mode,
           bool channels_last) {
  if (mode == "all") return graph.op("PRelu", {x, reshape(graph, alpha, Shape{1})});
  if (mode == "element") return graph.op("PRelu", {x, reshape(graph, alpha, sizes(graph, x, 1))});
  if (mode != "channel") throw InputError("mode '{}' is unknown", mode);
  return graph.op("PRelu", {x, along_axis(graph, alpha, channels_last ? -1 : 1, x.rank())});
}

void add_pointwise_rules(Rules& rules) {
  const auto pointwise = [](Call& call) {
    return apply_pointwise(call.op.type, {call, call.in("X")});
  };
  for (const std::string_view type : kSameInOnnx) add_function(rules, type, pointwise);
  for (const Formula& formula : kFormulas) add_function(rules, formula.type, pointwise);
  add_function(rules, "scale", scaled);
  add_function(rules, "increment", [](Call& call) {
    return with_scalar(call.graph, "Add", call.in("X"), call.number("step", 1));
  });
  add_function(rules, "cast",
               [](Call& call) { return call.graph.cast(call.in("X"), call.dtype("out_dtype")); });
  add_function(rules, "clip", [](Call& call) {
    const Wire x = call.in("X");
    return call.graph.op(
        "Clip", {x, call.scalar(x.dtype, "min", {"Min"}), call.scalar(x.dtype, "max", {"Max"})});
  });
  add_function(rules, "prelu", [](Call& call) {
    return prelu(call.graph, call.in("X"), call.in("Alpha"), call.text("mode", "all"),
                 has_channels_last(call));
  });
  for (const char* type : {"softmax", "log_softmax"}) {
    add_function(rules, type, [](Call& call) {
      return call.graph.op(call.op.type == "softmax" ? "Softmax" : "LogSoftmax", {call.in("X")},
                           {{"axis", call.integer("axis", -1)}});
    });
  }
}

}  // namespace shoal::paddle
