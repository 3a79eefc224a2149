#include "worker/backend/gpu/products.h"

#include "worker/program/math.h"

namespace shoal::gpu {
namespace {

// Below the 65,535 blocks that a grid can be deep, and a multiple that keeps addresses aligned.
constexpr int64_t kMostMatrices = 0xff00;

// None unless `view` is evenly spaced matrices whose rows or columns are dense.
std::optional<Matrices> describe_matrices(const View& view) {
  const int64_t rows = view.shape[view.rank() - 2];
  const int64_t columns = view.shape.back();
  const std::optional<View> stack = reshaped(view, {view.size() / rows / columns, rows, columns});
  if (!stack) return std::nullopt;
  const Shape strides = normalized(*stack).strides;
  if (strides[0] < 0) return std::nullopt;
  if ((strides[2] == 1 || columns == 1) && (strides[1] >= columns || rows == 1)) {
    return Matrices{false, std::max(strides[1], columns), strides[0], view.offset};
  }
  if ((strides[1] == 1 || rows == 1) && (strides[2] >= rows || columns == 1)) {
    return Matrices{true, std::max(strides[2], rows), strides[0], view.offset};
  }
  return std::nullopt;
}

View as_matrices(Plan& plan, const Expression& factor, const Shape& result, bool is_narrow) {
  Shape shape = leading(result, std::ssize(result) - 2);
  shape.insert(shape.end(), factor.shape.end() - 2, factor.shape.end());
  const View* given = factor.as_view();
  // A copy in the order of its source also serves the product that needs its transpose.
  View view = given != nullptr && plan.buffer(*given).is_narrow == is_narrow
                  ? *given
                  : plan.dense(factor, factor.preferred_order(), is_narrow);
  view = expanded(view, shape);
  if (describe_matrices(view)) return view;
  return plan.dense(load(view), row_major_order(view.rank()), is_narrow);
}

Buffer::Kind kind_for_product(Plan& plan, std::span<const Argument> read) {
  const bool is_constant = std::ranges::all_of(read, [&](const Argument& it) {
    return plan.buffers[it.buffer].kind == Buffer::Kind::kConstant;
  });
  return is_constant ? Buffer::Kind::kConstant : Buffer::Kind::kTemporary;
}

// Libraries pad both ends alike, so whatever one end has more of becomes part of the image.
struct Padding {
  Padding(const Window& window, Shape image) : shape(std::move(image)) {
    for (size_t i = 0; i < window.kernel.size(); ++i) {
      even.push_back(std::min(window.pads_begin[i], window.pads_end[i]));
      before.push_back(window.pads_begin[i] - even[i]);
      shape[i + 2] += window.pads_begin[i] + window.pads_end[i] - 2 * even[i];
    }
  }

  View inside(View padded, const Shape& image) const {
    for (int64_t i = 0; i < std::ssize(before); ++i) {
      padded = sliced(padded, {.axis = i + 2, .start = before[i]}, image[i + 2]);
    }
    return padded;
  }

  Shape even;
  Shape before;
  Shape shape;  // Of the image with the uneven part.
};

View padded_image(Plan& plan, const Expression& image, const Padding& padding, bool is_narrow) {
  const Axes order = channels_last_order(std::ssize(image.shape));
  if (padding.shape == image.shape) return plan.dense(image, order, is_narrow);
  View padded = plan.allocate(image.dtype, padding.shape, order, plan.kind_for(image), is_narrow);
  plan.add(store_loop(literal(Tensor::scalar(0.0F)), padded));
  plan.add(store_loop(image, padding.inside(padded, image.shape)));
  return padded;
}

void give_a_height(Convolution& convolution) {
  for (Shape* shape : {&convolution.x, &convolution.w, &convolution.y}) {
    shape->insert(shape->begin() + 2, 1);
  }
  convolution.strides.insert(convolution.strides.begin(), 1);
  convolution.dilations.insert(convolution.dilations.begin(), 1);
  convolution.pads.insert(convolution.pads.begin(), 0);
}

}  // namespace

View add_matmul(Plan& plan, const Instruction& instruction, const Expression& a,
                const Expression& b, const Epilogue& epilogue, Precision precision) {
  const Shape& shape = instruction.shape;
  const bool is_narrow = precision == Precision::kBfloat16;
  const View left = as_matrices(plan, a, shape, is_narrow);
  const View right = as_matrices(plan, b, shape, is_narrow);
  MatMul product{.batch = element_count(leading(shape, std::ssize(shape) - 2)),
                 .m = shape[shape.size() - 2],
                 .n = shape.back(),
                 .k = a.shape.back(),
                 .a = *describe_matrices(left),
                 .b = *describe_matrices(right),
                 .has_bias = epilogue.bias.has_value(),
                 .has_relu = epilogue.has_relu,
                 .precision = precision,
                 .narrow_result = epilogue.is_narrow};
  std::vector<Argument> arguments = {{left.buffer, false, left.offset},
                                     {right.buffer, false, right.offset}};
  if (epilogue.bias) {
    const Axes order = row_major_order(std::ssize(epilogue.bias->shape));
    arguments.push_back({plan.dense(*epilogue.bias, order, epilogue.is_narrow).buffer});
  }
  View result = plan.allocate(DType::kFloat32, shape, row_major_order(std::ssize(shape)),
                              kind_for_product(plan, arguments), epilogue.is_narrow);
  arguments.insert(arguments.begin() + 2, {result.buffer, true});
  for (int64_t left_over = product.batch; left_over > 0; left_over -= product.batch) {
    product.batch = std::min(left_over, kMostMatrices);
    plan.add(Step{product, arguments});
    arguments[0].offset += product.batch * product.a.batch_stride;
    arguments[1].offset += product.batch * product.b.batch_stride;
    arguments[2].offset += product.batch * product.m * product.n;
  }
  return result;
}

View add_convolution(Plan& plan, const Instruction& instruction, const Expression& a,
                     const Expression& b, Precision precision) {
  const Op op = instruction.op;
  const Window& window = instruction.get<Window>();
  const bool is_narrow = precision == Precision::kBfloat16;
  const Axes order = channels_last_order(std::ssize(instruction.shape));
  const bool writes_image = op == Op::kConvInputGradient;
  const Expression& image = op == Op::kConv ? a : b;
  const Padding padding(window, writes_image ? instruction.shape : image.shape);

  // In the order x, w, y, of which the one written is still to come.
  std::vector<View> views = {writes_image ? plan.dense(b, order, is_narrow)
                                          : padded_image(plan, image, padding, is_narrow),
                             plan.dense(op == Op::kConv ? b : a, order, is_narrow)};
  std::vector<Argument> arguments = {{views[0].buffer}, {views[1].buffer}};
  const View result =
      plan.allocate(DType::kFloat32, writes_image ? padding.shape : instruction.shape, order,
                    kind_for_product(plan, arguments), is_narrow);
  const int written = writes_image ? 0 : op == Op::kConv ? 2 : 1;
  views.insert(views.begin() + written, result);
  arguments.insert(arguments.begin() + written, {result.buffer, true});

  Convolution convolution{op,
                          views[0].shape,
                          views[1].shape,
                          views[2].shape,
                          window.strides,
                          window.dilations,
                          padding.even,
                          precision};
  if (window.kernel.size() == 1) give_a_height(convolution);
  plan.add(Step{std::move(convolution), std::move(arguments)});
  return writes_image ? padding.inside(result, instruction.shape) : result;
}

}  // namespace shoal::gpu
