#include "worker/lower/all_rules.h"
#include "worker/lower/byte_products.h"
#include "worker/lower/quantization.h"
#include "worker/lower/windows.h"
#include "worker/program/products.h"

namespace shoal::lowering {
namespace {

Window convolution_window(const Call& call, Value x, Value weights) {
  Window window = read_window(call, spatial_shape(x), spatial_shape(weights));
  if (window.kernel != spatial_shape(weights)) {
    throw InputError("weights {} do not fit kernel {}", to_string(weights.shape()),
                     to_string(window.kernel));
  }
  return window;
}

Value with_channel_bias(Value x, Value bias) { return bias ? x + per_channel(bias, x) : x; }

Value convolve(Value x, Value weights, Value bias, const Window& window) {
  if (suits_window_primitives(x, window) && weights.size() > 0) {
    return conv(x, weights, bias, window);
  }
  return with_channel_bias(weigh_patches(unfold(x, window, 0), weights, window.groups), bias);
}

Value convolution(const Call& call) {
  const Window window = convolution_window(call, call[0], call[1]);
  if (suits_window_primitives(call[0], window)) {
    if (const Value of_bytes = dequantized_product(call, call[0], call[1], &window)) {
      return with_channel_bias(of_bytes, call.optional(2));
    }
  }
  return convolve(call[0], call[1], call.optional(2), window);
}

// `window` must tile `image` with exactly as many windows as `x` has elements.
Value spread_over(const Shape& image, Value x, Value weights, const Window& window) {
  const int64_t batch = x.dimension(0);
  const int64_t inner = x.dimension(1) / window.groups;
  const int64_t filters = element_count(Shape{weights.dimension(1), window.groups});
  if (x.dtype() == DType::kFloat32 && image.size() <= 3 && weights.size() > 0) {
    return transposed_conv(x, weights, joined({batch, filters}, image), window);
  }
  const int64_t taps = element_count(window.kernel);
  const int64_t count = element_count(spatial_shape(x));
  const Value patches =
      matmul(swap_last_two(reshape(weights, {window.groups, inner, weights.dimension(1) * taps})),
             reshape(x, {batch, window.groups, inner, count}));
  return fold(reshape(patches, {batch, filters, taps, count}), image, window);
}

Value transposed_convolution(const Call& call) {
  const Value x = call[0];
  const Value weights = call[1];
  Window window = convolution_window(call, x, weights);
  const Shape sizes = spatial_shape(x);
  const size_t rank = sizes.size();
  if (window.groups < 1 || x.dimension(1) % window.groups != 0 ||
      weights.dimension(0) != x.dimension(1) || element_count(sizes) == 0) {
    throw InputError("weights {} do not fit input {} in {} groups", to_string(weights.shape()),
                     to_string(x.shape()), window.groups);
  }
  const Shape extra = window_list(call, "output_padding", Shape(rank, 0), rank, 0);
  const std::string mode = call.node.get<std::string>("auto_pad", "");
  Shape wanted = call.node.get<Shape>("output_shape", {});
  // Some exporters put batch and channel first.
  if (!wanted.empty()) {
    wanted = window_list(call, "output_shape", {}, wanted.size() == rank + 2 ? rank + 2 : rank, 0);
    wanted.erase(wanted.begin(), wanted.end() - std::ssize(sizes));
  }
  Shape image(rank);
  Shape before(rank);
  Shape after(rank);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t stretched = element_count(Shape{sizes[i], window.strides[i]});
    const int64_t whole = stretched - window.strides[i] + window.extent(i);
    int64_t begin = window.pads_begin[i];
    int64_t size = whole + extra[i] - begin - window.pads_end[i];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      size = wanted.empty() ? std::min(stretched, whole + extra[i]) : wanted[i];
      const int64_t total = std::max<int64_t>(whole + extra[i] - size, 0);
      begin = (mode == "SAME_UPPER" ? total : total + 1) / 2;
    }
    if (size < 1) throw InputError("the padding leaves no output along axis {}", i + 2);
    // The primitive crops by less than a kernel. The rest is done afterwards.
    const int64_t end = whole - size - begin;
    window.pads_begin[i] = std::min(begin, window.extent(i) - 1);
    window.pads_end[i] =
        std::clamp<int64_t>(end, 0, std::min(window.extent(i), whole - window.pads_begin[i]) - 1);
    image[i] = whole - window.pads_begin[i] - window.pads_end[i];
    before[i] = window.pads_begin[i] - begin;
    after[i] = window.pads_end[i] - end;
  }
  const Value result = pad_image(spread_over(image, x, weights, window),
                                 {.kernel = image, .pads_begin = before, .pads_end = after}, 0);
  return with_channel_bias(result, call.optional(2));
}

// One number for the whole of `x`, or one for each entry of its `axis`.
Value along_axis(Value numbers, Value x, int64_t axis) {
  Shape shape(x.rank(), 1);
  if (numbers.size() != 1) shape[x.axis(axis)] = x.dimension(axis);
  return cast(reshape(numbers, std::move(shape)), DType::kFloat32);
}

Value centred_bytes(Value x, Value zero_point, int64_t axis) {
  if (size_of(x.dtype()) != 1 || (zero_point && zero_point.dtype() != x.dtype())) {
    throw InputError("expected 8-bit integers with a zero point of their type, got {}", x.dtype());
  }
  const Value wide = cast(x, DType::kFloat32);
  return zero_point ? wide - along_axis(zero_point, x, axis) : wide;
}

Value convolve_bytes(const Call& call, const Quantized& input, const Quantized& kernel) {
  const Value x = centred_bytes(input.bytes, input.zero, 1);
  const Value weights = centred_bytes(kernel.bytes, kernel.zero, 0);
  Window window = convolution_window(call, x, weights);
  if (suits_window_primitives(x, window)) {
    if (const Value sums = integer_product(call, input, kernel, &window)) return sums;
  }
  // Float32's fast kernels serve, for as many channels at a time as it adds up exactly.
  window.is_exact = true;
  const int64_t step = kExactTerms / element_count(window.kernel);
  const int64_t channels = weights.dimension(1);
  const auto rounded = [&](Value image, Value filters) {
    return cast(unary(Op::kRound, convolve(image, filters, {}, window)), DType::kInt32);
  };
  if (channels <= step) return rounded(x, weights);
  if (step == 0 || window.groups != 1 || channels != x.dimension(1)) {
    return convolve(cast(x, DType::kInt32), cast(weights, DType::kInt32), {}, window);
  }
  Value total;
  for (int64_t first = 0; first < channels; first += step) {
    const int64_t count = std::min(step, channels - first);
    const Value part = rounded(narrow(x, 1, first, count), narrow(weights, 1, first, count));
    total = total ? total + part : part;
  }
  return total;
}

Value quantized_convolution(const Call& call) {
  const Value sums = with_channel_bias(convolve_bytes(call, {call[0], call[2]}, {call[3], call[5]}),
                                       call.optional(8));
  const auto number = [&](size_t index) { return along_axis(call[index], sums, 1); };
  const Value scaled = cast(sums, DType::kFloat32) * (number(1) * number(4) / number(6));
  return quantize(scaled, reshape(call[7], {}));
}

Value causal_convolution(const Call& call) {
  const Value x = call[0];
  if (x.rank() != 3) throw InputError("expected 3 dimensions, got {}", to_string(x.shape()));
  Window window = convolution_window(call, x, call[1]);
  window.groups = x.dimension(1);
  const int64_t kept = window.kernel[0] - 1;
  const Shape state = {x.dimension(0), x.dimension(1), kept};
  const Value history =
      concat({call.optional(3) ? reshape(call[3], state) : filled(x, state, 0), x}, 2);
  call.set_output(1, narrow(history, 2, x.dimension(2), kept));
  const Value y = convolve(history, call[1], call.optional(2), window);
  return call.choice("activation", {"none", "silu", "swish"}) == "none"
             ? y
             : y * unary(Op::kSigmoid, y);
}

Value columns_to_image(const Call& call) {
  const Shape image = call.constant(1).to_vector<int64_t>();
  element_count(image);
  const Window window = read_window(call, image, call.constant(2).to_vector<int64_t>());
  const Value x = call[0];
  const int64_t taps = element_count(window.kernel);
  return fold(reshape(x, {x.dimension(0), x.dimension(1) / taps, taps, x.dimension(2)}), image,
              window);
}

}  // namespace

void add_convolution_rules(Rules& rules) {
  rules["Conv"] = convolution;
  rules["ConvTranspose"] = transposed_convolution;
  rules["ConvInteger"] = [](const Call& call) {
    return convolve_bytes(call, {call[0], call.optional(2)}, {call[1], call.optional(3)});
  };
  rules["QLinearConv"] = quantized_convolution;
  rules["CausalConvWithState"] = causal_convolution;
  rules["Col2Im"] = columns_to_image;
}

}  // namespace shoal::lowering
