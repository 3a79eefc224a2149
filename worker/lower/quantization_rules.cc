#include "worker/lower/all_rules.h"
#include "worker/lower/byte_products.h"
#include "worker/lower/quantization.h"
#include "worker/program/integers.h"

namespace shoal::lowering {
namespace {

// A scale or zero point for the whole tensor, for each index of an axis or for each block of one,
// in a shape that broadcasts to that of the first input.
Value spread_over_input(const Call& call, Value parameter) {
  const Value x = call[0];
  if (parameter.size() == 1) return reshape(parameter, {});
  const int64_t axis = x.axis(call.integer("axis", 1));
  const int64_t size = x.shape()[axis];
  const int64_t block = call.integer("block_size", 0);
  Shape shape = block > 0 ? x.shape() : Shape(x.rank(), 1);
  shape[axis] = block > 0 && size > 0 ? (size - 1) / block + 1 : size;
  if (block <= 0) return reshape(parameter, shape);
  if (parameter.shape() != shape) {
    throw InputError("{} in blocks of {} needs scales {}, not {}", to_string(x.shape()), block,
                     to_string(shape), to_string(parameter.shape()));
  }
  return gather(parameter, positions(call.program, size) / static_cast<double>(block), axis);
}

// 0 leaves such an attribute unset.
DType chosen_type(const Call& call, const std::string& attribute, DType fallback) {
  return call.integer(attribute, 0) == 0 ? fallback : call.dtype(attribute);
}

Value quantize_linear(const Call& call) {
  const DType dtype = chosen_type(call, "output_dtype", DType::kUint8);
  const Value zero_point = call.optional(2) ? spread_over_input(call, call[2])
                                            : call.program.constant(Tensor::zeros(dtype, {}));
  if (!is_integer(zero_point.dtype())) {
    throw InputError("quantizing to {} is not supported", zero_point.dtype());
  }
  DType precision = chosen_type(call, "precision", call[1].dtype());
  if (is_integer(precision)) precision = DType::kFloat64;
  const Value steps = cast(call[0], precision) / cast(spread_over_input(call, call[1]), precision);
  return quantize(cast(steps, DType::kFloat32), zero_point);
}

Value dequantize_linear(const Call& call) {
  const auto parameter = [&](size_t index) {
    return cast(spread_over_input(call, call[index]), DType::kFloat32);
  };
  Value steps = cast(call[0], DType::kFloat32);
  if (call.optional(2)) steps = steps - parameter(2);
  return cast(steps * parameter(1), chosen_type(call, "output_dtype", call[1].dtype()));
}

Value quantize_dynamically(const Call& call) {
  const Value x = call[0];
  const auto reach = [](Value it) {
    return unary(Op::kRelu, reshape(reduce(Op::kReduceMax, it, axis_range(0, it.rank())), {}));
  };
  const Value below = reach(-x);
  const Value span = reach(x) + below;
  const Value scale = where(is_positive(span), span, scalar_like(x, 1)) / 255;
  const Value zero_point = cast(unary(Op::kRound, below / scale), DType::kUint8);
  return call.results({quantize(x / scale, zero_point), scale, zero_point});
}

// The left factor's scales and zero points may be one for each row, given as a vector.
Value along_rows(Value parameter) {
  if (parameter.size() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? unsqueeze(parameter, 1) : parameter;
}

Value along_columns(Value parameter) {
  return parameter.size() == 1 ? reshape(parameter, {}) : parameter;
}

// The int32 product of two matrices of bytes, less their zero points, which may be empty.
Value byte_product(const Call& call, Value a, Value a_zero, Value b, Value b_zero) {
  if (size_of(a.dtype()) != 1 || size_of(b.dtype()) != 1) {
    throw InputError("expected 8-bit integers, got {} and {}", a.dtype(), b.dtype());
  }
  if (const Value sums = integer_product(call, {a, a_zero}, {b, b_zero})) return sums;
  a = cast(a, DType::kFloat32);
  b = cast(b, DType::kFloat32);
  if (a_zero) a = a - cast(along_rows(a_zero), DType::kFloat32);
  if (b_zero) b = b - cast(along_columns(b_zero), DType::kFloat32);
  const Value whole = cast(matmul(a, b), DType::kInt32);
  const int64_t terms = a.dimension(-1);
  if (terms <= kExactTerms) return whole;
  Value total = filled(whole, whole.shape(), 0);
  for (int64_t first = 0; first < terms; first += kExactTerms) {
    const int64_t count = std::min(kExactTerms, terms - first);
    const Value part =
        matmul(narrow(a, -1, first, count), narrow(b, b.rank() == 1 ? 0 : -2, first, count));
    total = total + cast(part, DType::kInt32);
  }
  return total;
}

Value requantized_product(const Call& call) {
  const Value product =
      cast(byte_product(call, call[0], call[2], call[3], call[5]), DType::kFloat32);
  const Value factor = along_rows(call[1]) * along_columns(call[4]) / along_rows(call[6]);
  return quantize(product * factor, along_rows(call[7]));
}

}  // namespace

void add_quantization_rules(Rules& rules) {
  rules["QuantizeLinear"] = quantize_linear;
  rules["DequantizeLinear"] = dequantize_linear;
  rules["DynamicQuantizeLinear"] = quantize_dynamically;
  rules["MatMulInteger"] = [](const Call& call) {
    return byte_product(call, call[0], call.optional(2), call[1], call.optional(3));
  };
  rules["QLinearMatMul"] = requantized_product;
}

}  // namespace shoal::lowering
