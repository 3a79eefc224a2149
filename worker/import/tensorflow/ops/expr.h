#pragma once

#include <limits>

#include "worker/import/builder/graph_builder.h"

// Notation for formulas of ONNX ops. Every function adds nodes to its operands' builder, and throws
// InputError as that does. Sizes that the file does not fix are read at run time, and a function
// needs an operand's rank only where it says so.

namespace shoal::tf::ops {

inline constexpr double kEndless = std::numeric_limits<double>::infinity();
inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
// Of any value. A formula may need more than a file's own tensors may have.
inline constexpr int64_t kMaxDimensions = 64;

// A wire and the builder that it belongs to, which must outlive it.
struct Expr : Wire {
  // Constants of the same builder: one of this one's type, and int64 ones.
  Expr number(double value) const { return {builder->scalar(dtype, value), builder}; }
  Expr integer(int64_t value) const { return constant(Tensor::scalar(value)); }
  Expr integers(const Shape& values) const { return constant(Tensor::vector(values)); }
  Expr constant(const Tensor& tensor) const { return {builder->constant(tensor), builder}; }

  bool has_rank(int64_t wanted) const { return dimensions && rank() == wanted; }
  bool is_real() const { return is_floating(dtype) || is_half(dtype); }
  // Its elements, if it is a constant.
  std::optional<Shape> known() const;

  GraphBuilder* builder = nullptr;
};
using Exprs = std::vector<Expr>;

// An Expr, or a number that takes the type of the Expr that it meets.
struct Operand {
  Operand(const Expr& expr) : expr(expr) {}
  Operand(double number) : number(number) {}
  Operand(int64_t number) : number(static_cast<double>(number)) {}
  Operand(int number) : number(number) {}

  Expr like(const Expr& other) const { return expr ? expr : other.number(number); }

  Expr expr;
  double number = 0;
};

Exprs exprs_of(const Wires& wires, GraphBuilder& builder);
// One ONNX op. The first input may not be omitted.
Expr emit(const std::string& op, const Exprs& inputs, Attributes attributes = {});
Exprs emit(const std::string& op, const Exprs& inputs, Attributes attributes, size_t outputs);
// An If, and a Loop of `count` passes whose body returns the next state and any values to stack.
Exprs choose(const Expr& condition, const std::function<Exprs()>& yes,
             const std::function<Exprs()>& no);
Exprs repeat(const Expr& count, const Exprs& state,
             const std::function<Exprs(const Expr& pass, const Exprs& state)>& body);

// Elementwise. At least one of two operands is an Expr.

Expr binary(const std::string& op, const Operand& a, const Operand& b);
Expr operator+(const Operand& a, const Operand& b);
Expr operator-(const Operand& a, const Operand& b);
Expr operator*(const Operand& a, const Operand& b);
Expr operator/(const Operand& a, const Operand& b);
Expr operator<(const Operand& a, const Operand& b);
Expr operator>(const Operand& a, const Operand& b);
Expr operator<=(const Operand& a, const Operand& b);
Expr operator>=(const Operand& a, const Operand& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator~(const Expr& x);
Expr operator-(const Expr& x);
Expr equal(const Operand& a, const Operand& b);
Expr larger(const Operand& a, const Operand& b);
Expr smaller(const Operand& a, const Operand& b);
// Of integers. It has the sign of `b`.
Expr modulo(const Operand& a, const Operand& b);
Expr where(const Expr& condition, const Operand& a, const Operand& b);
Expr abs(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr sqrt(const Expr& x);
Expr floor(const Expr& x);
Expr cast(const Expr& x, DType dtype);
Expr to_int64(const Expr& x);
Expr stop_gradient(const Expr& x);

// Shapes. Sizes are int64.

// begin, begin + 1, ..., end - 1.
Shape axes_between(int64_t begin, int64_t end);
// `x`, of which the rank is now known to be this. A negative one says nothing.
Expr of_rank(Expr x, int64_t rank);
// The vector of the sizes of some axes, which count as in a Python slice, and the size of one.
Expr sizes(const Expr& x, int64_t begin = 0, int64_t end = kMaxDimensions);
Expr extent(const Expr& x, int64_t axis);
// The vector of these numbers, scalars and vectors.
Expr join(const Expr& context, const std::vector<Operand>& parts);
Expr reshape(const Expr& x, const std::vector<Operand>& shape);
Expr expand(const Expr& x, const std::vector<Operand>& shape);
Expr flat(const Expr& x);
Expr as_scalar(const Expr& x);
Expr unsqueeze(const Expr& x, const Shape& axes);
Expr squeeze(const Expr& x, const Shape& axes);
Expr transpose(const Expr& x, const Shape& permutation);
// These three need the rank.
Expr move_axis(const Expr& x, int64_t from, int64_t to);
Expr channels_first(const Expr& x);
Expr channels_last(const Expr& x);
Expr swap_last_two(const Expr& x);
Expr concat(const Exprs& parts, int64_t axis);
Exprs split(const Expr& x, int64_t axis, int64_t count);
Expr slice(const Expr& x, int64_t axis, const Operand& begin, const Operand& end);
Expr reversed(const Expr& x, const Expr& axes);
// `fill` may be empty, for zeros. A negative width cuts.
Expr pad(const Expr& x, const Expr& axes, const Expr& before, const Expr& after,
         const Expr& fill = {});

// Indexing and sums.

// 0, 1, ..., count - 1.
Expr iota(const Expr& count);
Expr gather(const Expr& x, const Expr& indices, int64_t axis);
// Leaves out the axis.
Expr element(const Expr& x, int64_t index, int64_t axis = 0);
// The rows of `x` for which the vector `mask` is true.
Expr compress(const Expr& x, const Expr& mask);
// ScatterND, whose reduction is "none", "add", "mul", "max" or "min".
Expr scatter(const Expr& base, const Expr& indices, const Expr& updates,
             const std::string& reduction);
// A Reduce op, such as "Sum".
Expr reduce(const std::string& op, const Expr& x, const Expr& axes, bool keep = false);
Expr sum(const Expr& x, const Shape& axes, bool keep = false);
Expr count_true(const Expr& mask, const Shape& axes);
Expr product_of(const Expr& vector);
Expr row_major_strides(const Expr& shape);
// The shortest length within which all of a vector of indices lie.
Expr length_for(const Expr& indices);
Expr matmul(const Expr& a, const Expr& b);

}  // namespace shoal::tf::ops
