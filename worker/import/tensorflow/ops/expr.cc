#include "worker/import/tensorflow/ops/expr.h"

#include <array>

namespace shoal::tf::ops {
namespace {

// ONNX defines these ops for no integers narrower than 32 bits, or not for all of them.
bool needs_wide_integers(std::string_view op) {
  constexpr auto kOps = std::to_array<std::string_view>({"CumSum", "MatMul", "Pow", "Range"});
  return op.starts_with("Reduce") || std::ranges::count(kOps, op) > 0;
}

}  // namespace

std::optional<Shape> Expr::known() const {
  return content ? std::optional(content->to_vector<int64_t>()) : std::nullopt;
}

Exprs exprs_of(const Wires& wires, GraphBuilder& builder) {
  Exprs exprs(wires.size());
  std::ranges::transform(wires, exprs.begin(), [&](const Wire& it) { return Expr{it, &builder}; });
  return exprs;
}

Exprs emit(const std::string& op, const Exprs& inputs, Attributes attributes, size_t outputs) {
  if (inputs.empty()) throw InputError("it has no inputs");
  GraphBuilder& builder = *inputs[0].builder;
  const Wires results =
      builder.op(op, {inputs.begin(), inputs.end()}, std::move(attributes), outputs);
  for (const Wire& result : results) {
    if (result.dimensions && result.rank() > kMaxDimensions) {
      throw InputError("a value passes the limit of {} dimensions", kMaxDimensions);
    }
  }
  return exprs_of(results, builder);
}

Expr emit(const std::string& op, const Exprs& inputs, Attributes attributes) {
  if (inputs.empty() || inputs[0].is_real() || size_of(inputs[0].dtype) >= sizeof(int32_t) ||
      !needs_wide_integers(op)) {
    return emit(op, inputs, std::move(attributes), 1)[0];
  }
  Exprs wide = inputs;
  for (Expr& input : wide) {
    if (input.dtype == inputs[0].dtype) input = cast(input, DType::kInt32);
  }
  return cast(emit(op, wide, std::move(attributes), 1)[0], inputs[0].dtype);
}

Exprs choose(const Expr& condition, const std::function<Exprs()>& yes,
             const std::function<Exprs()>& no) {
  const auto wires = [](const Exprs& exprs) { return Wires(exprs.begin(), exprs.end()); };
  GraphBuilder& builder = *condition.builder;
  return exprs_of(builder.branch(
                      condition, [&] { return wires(yes()); }, [&] { return wires(no()); }),
                  builder);
}

Exprs repeat(const Expr& count, const Exprs& state,
             const std::function<Exprs(const Expr&, const Exprs&)>& body) {
  GraphBuilder& builder = *count.builder;
  const auto pass = [&](const Wire& number, const Wires& current) {
    const Exprs next = body({number, &builder}, exprs_of(current, builder));
    Wires results = {builder.scalar(DType::kBool, 1)};
    results.insert(results.end(), next.begin(), next.end());
    return results;
  };
  return exprs_of(builder.loop(count, {}, {state.begin(), state.end()}, pass), builder);
}

Expr binary(const std::string& op, const Operand& a, const Operand& b) {
  return emit(op, {a.like(b.expr), b.like(a.expr)});
}

Expr operator+(const Operand& a, const Operand& b) { return binary("Add", a, b); }
Expr operator-(const Operand& a, const Operand& b) { return binary("Sub", a, b); }
Expr operator*(const Operand& a, const Operand& b) { return binary("Mul", a, b); }
Expr operator/(const Operand& a, const Operand& b) { return binary("Div", a, b); }
Expr operator<(const Operand& a, const Operand& b) { return binary("Less", a, b); }
Expr operator>(const Operand& a, const Operand& b) { return binary("Greater", a, b); }
Expr operator<=(const Operand& a, const Operand& b) { return binary("LessOrEqual", a, b); }
Expr operator>=(const Operand& a, const Operand& b) { return binary("GreaterOrEqual", a, b); }
Expr operator&(const Expr& a, const Expr& b) { return emit("And", {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return emit("Or", {a, b}); }
Expr operator~(const Expr& x) { return emit("Not", {x}); }
Expr operator-(const Expr& x) { return x.is_real() ? emit("Neg", {x}) : 0 - x; }
Expr equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }
Expr larger(const Operand& a, const Operand& b) { return binary("Max", a, b); }
Expr smaller(const Operand& a, const Operand& b) { return binary("Min", a, b); }
Expr modulo(const Operand& a, const Operand& b) { return binary("Mod", a, b); }
Expr abs(const Expr& x) { return emit("Abs", {x}); }
Expr exp(const Expr& x) { return emit("Exp", {x}); }
Expr log(const Expr& x) { return emit("Log", {x}); }
Expr sqrt(const Expr& x) { return emit("Sqrt", {x}); }
Expr floor(const Expr& x) { return emit("Floor", {x}); }

Expr where(const Expr& condition, const Operand& a, const Operand& b) {
  return emit("Where", {condition, a.like(b.expr), b.like(a.expr)});
}

Expr cast(const Expr& x, DType dtype) { return {x.builder->cast(x, dtype), x.builder}; }

Expr to_int64(const Expr& x) {
  if (x.dtype == DType::kInt64 || !x.content) return cast(x, DType::kInt64);
  return x.constant(x.content->cast(DType::kInt64));
}

Expr stop_gradient(const Expr& x) {
  return x.is_real() ? Expr{x.builder->stop_gradient(x), x.builder} : x;
}

Expr iota(const Expr& count) { return emit("Range", {count.number(0), count, count.number(1)}); }

Expr gather(const Expr& x, const Expr& indices, int64_t axis) {
  const Expr wide = indices.dtype == DType::kInt32 ? indices : to_int64(indices);
  return emit("Gather", {x, wide}, {{"axis", axis}});
}

Expr element(const Expr& x, int64_t index, int64_t axis) {
  return gather(x, x.integer(index), axis);
}

Expr compress(const Expr& x, const Expr& mask) {
  return gather(x, flat(emit("NonZero", {mask})), 0);
}

Expr scatter(const Expr& base, const Expr& indices, const Expr& updates,
             const std::string& reduction) {
  return emit("ScatterND", {base, to_int64(indices), updates}, {{"reduction", reduction}});
}

Expr reduce(const std::string& op, const Expr& x, const Expr& axes, bool keep) {
  if (axes.size(0) == 0) return x;
  const Attributes attributes = {{"keepdims", int64_t{keep}}, {"noop_with_empty_axes", int64_t{1}}};
  Expr result = emit("Reduce" + op, {x, axes}, attributes);
  if (axes.content) return result;
  // ONNX's inference takes axes that it cannot see for none.
  result.dimensions.reset();
  if (!x.dimensions || (!keep && axes.size(0) < 0)) return result;
  return of_rank(result, x.rank() - (keep ? 0 : axes.size(0)));
}

Expr sum(const Expr& x, const Shape& axes, bool keep) {
  return reduce("Sum", x, x.integers(axes), keep);
}

Expr count_true(const Expr& mask, const Shape& axes) { return sum(to_int64(mask), axes); }

Expr product_of(const Expr& vector) {
  return vector.size(0) == 0 ? vector.number(1) : reduce("Prod", vector, vector.integers({0}));
}

Expr row_major_strides(const Expr& shape) {
  const Expr axes = iota(extent(shape, 0));
  return reduce("Prod", where(axes > unsqueeze(axes, {1}), shape, 1), axes.integers({1}));
}

Expr length_for(const Expr& indices) {
  return reduce("Max", concat({to_int64(indices), indices.integers({-1})}, 0),
                indices.integers({0})) +
         1;
}

Expr matmul(const Expr& a, const Expr& b) { return emit("MatMul", {a, b}); }

}  // namespace shoal::tf::ops
