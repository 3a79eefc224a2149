#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// X and Y, of one type and ready for NumPy's broadcasting.
Wires aligned_operands(const Call& call) {
  GraphBuilder& graph = call.graph;
  Wires operands = {call.in("X"), call.in("Y")};
  const auto weight = [](const Wire& it) { return std::pair(is_real(it), size_of(it.dtype)); };
  const DType dtype = std::ranges::max(operands, {}, weight).dtype;
  for (Wire& operand : operands) operand = graph.cast(operand, dtype);
  const int64_t axis = call.integer("axis", -1);
  if (axis == -1 || operands[0].rank() == operands[1].rank()) return operands;
  Wire& smaller = *std::ranges::min_element(operands, {}, &Wire::rank);
  const int64_t rank = std::max(operands[0].rank(), operands[1].rank());
  const int64_t room = rank - normalize_axis(axis, rank);
  // Early releases ignored sizes of 1 at the end.
  smaller = smaller.rank() > room ? squeeze(graph, smaller, axes_between(room, smaller.rank()))
                                  : unsqueeze(graph, smaller, axes_between(smaller.rank(), room));
  return operands;
}

// It has the sign of the divisor.
Wire remainder_of(GraphBuilder& graph, const Wires& operands) {
  if (!is_real(operands[0])) return graph.op("Mod", operands);
  const Wire rest = graph.op("Mod", operands, {{"fmod", int64_t{1}}});
  const Wire is_opposed =
      with_scalar(graph, "Less", graph.op("Mul", {rest, graph.op("Sign", {operands[1]})}), 0);
  return graph.op("Where", {is_opposed, graph.op("Add", {rest, operands[1]}), rest});
}

Wire floor_quotient(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wires operands = aligned_operands(call);
  const Wire quotient =
      graph.op("Div", {graph.op("Sub", {operands[0], remainder_of(graph, operands)}), operands[1]});
  return is_real(quotient) ? graph.op("Round", {quotient}) : quotient;
}

Wire matrix_product(const Call& call) {
  GraphBuilder& graph = call.graph;
  const auto operand = [&](const char* slot, const char* flag, const char* old_flag) {
    const Wire matrix = call.in(slot);
    const bool is_transposed = (call.flag(flag) || call.flag(old_flag)) && matrix.rank() > 1;
    return is_transposed ? move_axis(graph, matrix, -1, -2) : matrix;
  };
  const Wire product = graph.op(
      "MatMul", {operand("X", "trans_x", "transpose_X"), operand("Y", "trans_y", "transpose_Y")});
  const double factor = call.number("alpha", 1);
  return factor == 1 ? product : with_scalar(graph, "Mul", product, factor);
}

// The first `kept` dimensions of `x` stay, and the rest meet the first `inner` of `y`.
Wire flattened_product(GraphBuilder& graph, const Wire& x, int64_t kept, const Wire& y,
                       int64_t inner) {
  kept = normalize_axis(kept, x.rank());
  inner = normalize_axis(inner, y.rank());
  if (kept == x.rank() - 1 && inner == 1 && y.rank() == 2) return graph.op("MatMul", {x, y});
  Wire product = graph.op("MatMul", {as_matrix(graph, x, kept), as_matrix(graph, y, inner)});
  if (kept == 1 && inner == y.rank() - 1) return product;
  return reshape(graph, product, concat(graph, {sizes(graph, x, 0, kept), sizes(graph, y, inner)}));
}

Wire cosine_similarity(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = as_matrix(graph, call.in("X"), 1);
  const Wire y = as_matrix(graph, call.in("Y"), 1);
  const Wire norms = graph.op(
      "Mul", {reduce(graph, "ReduceL2", x, {1}, true), reduce(graph, "ReduceL2", y, {1}, true)});
  return graph.op("Div", {reduce(graph, "ReduceSum", graph.op("Mul", {x, y}), {1}, true), norms});
}

// The first two columns are counts of shows and clicks.
Wire click_values(const Call& call) {
  GraphBuilder& graph = call.graph;
  const Wire x = call.in("X");
  Wire rest = slice(graph, x, 1, 2, INT64_MAX);
  if (!call.flag("use_cvm", true)) return rest;
  const Wire shows = activate(call, "log1p", slice(graph, x, 1, 0, 1));
  const Wire clicks = activate(call, "log1p", slice(graph, x, 1, 1, 2));
  return concat(graph, {shows, graph.op("Sub", {clicks, shows}), rest}, 1);
}

void add_binary_rules(Rules& rules) {
  using Pair = std::pair<const char*, std::string>;
  for (const auto& [type, op] : {Pair{"elementwise_add", "Add"},
                                 {"elementwise_sub", "Sub"},
                                 {"elementwise_mul", "Mul"},
                                 {"elementwise_div", "Div"},
                                 {"elementwise_max", "Max"},
                                 {"elementwise_min", "Min"},
                                 {"elementwise_pow", "Pow"},
                                 {"equal", "Equal"},
                                 {"less_than", "Less"},
                                 {"less_equal", "LessOrEqual"},
                                 {"greater_than", "Greater"},
                                 {"greater_equal", "GreaterOrEqual"}}) {
    add_function(rules, type, [op](Call& call) { return broadcast_op(call, op); });
  }
  for (const auto& [name, op] : {Pair{"and", "And"}, {"or", "Or"}, {"xor", "Xor"}}) {
    add_function(rules, fmt::format("logical_{0} bitwise_{0}", name), [op](Call& call) {
      Wires operands = aligned_operands(call);
      if (call.op.type.starts_with("logical")) {
        for (Wire& operand : operands) operand = call.graph.cast(operand, DType::kBool);
      }
      return call.graph.op(operands[0].dtype == DType::kBool ? op : "Bitwise" + op, operands);
    });
  }
  add_function(rules, "not_equal",
               [](Call& call) { return call.graph.op("Not", {broadcast_op(call, "Equal")}); });
  add_function(rules, "elementwise_mod",
               [](Call& call) { return remainder_of(call.graph, aligned_operands(call)); });
  add_function(rules, "elementwise_floordiv", floor_quotient);
  add_function(rules, "sum", [](Call& call) {
    Wires terms = call.all("X");
    if (terms.empty() || terms[0].is_sequence) throw InputError("it needs tensors to add");
    for (const Wire& term : std::span(terms).subspan(1))
      terms[0] = call.graph.op("Add", {terms[0], term});
    return terms[0];
  });
  add_function(rules, "lerp", [](Call& call) {
    const Wire span = call.graph.op("Sub", {call.in("Y"), call.in("X")});
    return call.graph.op("Add", {call.in("X"), call.graph.op("Mul", {call.in("Weight"), span})});
  });
  add_function(rules, "swiglu", [](Call& call) {
    const Wires halves = call.has("Y") ? Wires{call.in("X"), call.in("Y")}
                                       : equal_parts(call.graph, call.in("X"), -1, 2);
    return call.graph.op("Mul", {activate(call, "silu", halves[0]), halves[1]});
  });
}

}  // namespace

Wire broadcast_op(const Call& call, const std::string& type) {
  Wires operands = aligned_operands(call);
  if (operands[0].dtype != DType::kBool || type == "Equal") return call.graph.op(type, operands);
  // ONNX has no arithmetic or order on bools.
  for (Wire& operand : operands) operand = call.graph.cast(operand, DType::kInt32);
  return call.graph.cast(call.graph.op(type, operands), DType::kBool);
}

void add_arithmetic_rules(Rules& rules) {
  add_binary_rules(rules);
  add_function(rules, "matmul matmul_v2 bmm", matrix_product);
  add_function(rules, "mul", [](Call& call) {
    return flattened_product(call.graph, call.in("X"), call.integer("x_num_col_dims", 1),
                             call.in("Y"), call.integer("y_num_col_dims", 1));
  });
  add_function(rules, "fc", [](Call& call) {
    if (call.flag("padding_weights")) throw InputError("padded weights are unsupported");
    const Wire product = flattened_product(call.graph, call.in("Input"),
                                           call.integer("in_num_col_dims", 1), call.in("W"), 1);
    return activate(call, call.text("activation_type", ""), plus_bias(call, product));
  });
  add_function(rules, "linear_v2", [](Call& call) {
    const Wire weight =
        call.flag("transpose_weight") ? transpose(call.graph, call.in("W"), {1, 0}) : call.in("W");
    return plus_bias(call, call.graph.op("MatMul", {call.in("Input"), weight}));
  });
  add_function(rules, "addmm", [](Call& call) {
    GraphBuilder& graph = call.graph;
    const Wire product = graph.op("MatMul", {call.in("X"), call.in("Y")});
    return graph.op("Add", {with_scalar(graph, "Mul", product, call.number("Alpha", 1)),
                            with_scalar(graph, "Mul", call.in("Input"), call.number("Beta", 1))});
  });
  add_function(rules, "dot", [](Call& call) {
    return reduce(call.graph, "ReduceSum", broadcast_op(call, "Mul"), {-1}, false);
  });
  add_function(rules, "einsum", [](Call& call) {
    return call.graph.op("Einsum", call.all("Operands"), {{"equation", call.text("equation")}});
  });
  add_function(rules, "bilinear_tensor_product", [](Call& call) {
    return plus_bias(call, call.graph.op("Einsum", {call.in("X"), call.in("Weight"), call.in("Y")},
                                         {{"equation", std::string("bi,oij,bj->bo")}}));
  });
  add_function(rules, "cos_sim", cosine_similarity);
  rules["cvm"] = [](Call& call) { call.set("Y", click_values(call)); };
}

}  // namespace shoal::paddle
