#include "worker/backend/gpu/indexing.h"

#include <numeric>

namespace shoal::gpu {
namespace {

// `value`, whose dimensions stand `after` places before the last of those it is to broadcast to.
Expression followed_by(const Expression& value, int64_t after) {
  Shape shape = value.shape;
  shape.resize(shape.size() + after, 1);
  return *rearranged(value, shape, [&](const View& view) { return reshaped(view, shape); });
}

// For each element of what a gather would give, its offset in `data`.
Expression gathered_offsets(const View& data, int64_t axis, const Expression& indices) {
  Shape shape = data.shape;
  Shape strides = data.strides;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  strides.insert(strides.erase(strides.begin() + axis), indices.shape.size(), 0);
  return compute(DType::kInt64, fmt::format("$0 + int64_t($1) * {}", data.strides[axis]),
                 {position(shape, strides), followed_by(indices, data.rank() - axis - 1)});
}

Expression element_at(const View& data, const Expression& offset) {
  return compute(data.dtype, "widened($0[$1])", {address(data), offset});
}

// The arguments of the window functions in the kernel library, for each element of `shape`.
// `array` is the one that they read: the image, or the gradient of the pooled image.
struct WindowCall {
  WindowCall(const Window& window, const Shape& image, const Shape& pooled, const View& array,
             const Shape& shape) {
    Shape strides(shape.size(), 0);
    std::copy_n(array.strides.begin(), 2, strides.begin());
    operands = {address(array), position(shape, strides)};
    for (size_t i = 0; i < 3; ++i) {
      if (i >= window.kernel.size()) {
        axes += ", WindowAxis{0, 1, 1, 1, 1, 1, 0, 0}";
        continue;
      }
      axes += fmt::format(", WindowAxis{{int(${}), {}, {}, {}, {}, {}, {}, {}}}", operands.size(),
                          image[i + 2], pooled[i + 2], window.kernel[i], window.strides[i],
                          window.dilations[i], window.pads_begin[i], array.strides[i + 2]);
      operands.push_back(coordinate(shape, static_cast<int64_t>(i) + 2));
    }
  }

  std::vector<Expression> operands;
  std::string axes;
};

}  // namespace

Expression gather(Plan& plan, const Instruction& instruction, const Expression& data,
                  const Expression& indices) {
  const int64_t axis = instruction.get<int64_t>();
  const View array = plan.stored(data);
  const Expression places = plan.checked(indices, data.shape[axis], instruction.origin);
  return element_at(array, gathered_offsets(array, axis, places));
}

// Of several updates for one place the last must win, so each place first finds its own.
Expression overwrite(Plan& plan, const Instruction& instruction, const Expression& base,
                     const Expression& indices, const Expression& updates) {
  const int64_t axis = instruction.get<int64_t>();
  const int64_t size = base.shape[axis];
  const View winners = plan.allocate(DType::kInt64, {size}, Buffer::Kind::kTemporary);
  plan.add(store_loop(literal(Tensor::scalar<int64_t>(-1)), winners));
  const Shape strides = dense_strides(indices.shape, row_major_order(std::ssize(indices.shape)));
  plan.add(scatter_loop(position(indices.shape, strides),
                        plan.checked(indices, size, instruction.origin), Op::kMax, winners));

  Shape rows_shape = base.shape;
  rows_shape[axis] = element_count(indices.shape);
  const View rows =
      *reshaped(plan.dense(updates, row_major_order(std::ssize(updates.shape))), rows_shape);
  return compute(base.dtype, "$0 < 0 ? $1 : widened($2[$3])",
                 {followed_by(load(winners), rows.rank() - axis - 1), base, address(rows),
                  gathered_offsets(rows, axis, load(winners))});
}

void add_scatter_add(Plan& plan, const Instruction& instruction, const View& target,
                     const Expression& indices, const Expression& updates) {
  const int64_t axis = instruction.get<int64_t>();
  const Expression places = plan.checked(indices, target.shape[axis], instruction.origin);
  plan.add(scatter_loop(updates, gathered_offsets(target, axis, places), Op::kAdd, target));
}

Expression lookup(Plan& plan, const Instruction& instruction, const Expression& x,
                  const Tensor& keys, const Expression& values) {
  std::vector<int64_t> sorted = keys.to_vector<int64_t>();
  std::vector<int64_t> places(sorted.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](int64_t place) { return sorted[place]; });
  std::ranges::sort(sorted);
  if (const auto repeat = std::ranges::adjacent_find(sorted); repeat != sorted.end()) {
    throw InputError("{}: key {} appears twice", instruction.origin, *repeat);
  }
  const std::string code = fmt::format("look_up($0, $1, {}, $2, $3, $4)", sorted.size());
  return compute(DType::kInt64, code,
                 {x, address(plan.constant(Tensor::vector(sorted))),
                  address(plan.constant(Tensor::vector(places))),
                  address(plan.dense(values, row_major_order(std::ssize(values.shape)))),
                  literal(Tensor::scalar(instruction.get<int64_t>()))});
}

Expression random_uniform(const Instruction& instruction, const Expression& key,
                          const Expression& offset) {
  const Shape& shape = instruction.shape;
  const int64_t axis = shape.empty() ? 0 : instruction.get<int64_t>();
  Shape inner = dense_strides(shape, row_major_order(std::ssize(shape)));
  Shape outer(shape.size(), 0);
  for (int64_t i = 0; i < axis; ++i) {
    outer[i] = std::exchange(inner[i], 0) / (shape[axis] * inner[axis]);
  }
  return compute(DType::kFloat32,
                 fmt::format("uniform($0, $1, $2 * {} + $3)", shape.empty() ? 1 : inner[axis]),
                 {key, position(shape, outer), offset, position(shape, inner)});
}

Pooled pool(Plan& plan, const Instruction& instruction, const Expression& x) {
  const Window& window = instruction.get<Window>();
  const WindowCall call(window, x.shape, instruction.shape, plan.stored(x), instruction.shape);
  const int64_t taps = element_count(window.kernel);
  if (instruction.op == Op::kAveragePool) {
    return {compute(DType::kFloat32, fmt::format("window_sum($0 + $1{}) / {}", call.axes, taps),
                    call.operands)};
  }
  const Expression best =
      compute(DType::kFloat32, fmt::format("window_max($0 + $1{})", call.axes), call.operands);
  return {compute(DType::kFloat32, "$0.value", {best}),
          compute(taps <= 256 ? DType::kUint8 : DType::kInt32, "$0.tap", {best})};
}

Expression pool_gradient(Plan& plan, const Instruction& instruction, const Expression& gradient,
                         const std::optional<View>& choices) {
  const Window& window = instruction.get<Window>();
  const View* view = gradient.as_view();
  const View array = plan.dense(gradient, channels_last_order(std::ssize(gradient.shape)),
                                view != nullptr && plan.buffer(*view).is_narrow);
  WindowCall call(window, instruction.shape, gradient.shape, array, instruction.shape);
  if (!choices) {
    return compute(DType::kFloat32,
                   fmt::format("window_share($0 + $1, EveryTap(){}) / {}", call.axes,
                               element_count(window.kernel)),
                   call.operands);
  }
  const std::string code =
      fmt::format("window_share($0 + $1, chosen_tap(${} + $1){})", call.operands.size(), call.axes);
  call.operands.push_back(address(*choices));
  return compute(DType::kFloat32, code, call.operands);
}

}  // namespace shoal::gpu
