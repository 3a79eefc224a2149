#include "worker/lower/all_rules.h"

namespace shoal::lowering {
namespace {

// Bounds what a model file can make lowering allocate.
constexpr int64_t kMaxRangeLength = int64_t{1} << 28;

Value shape_of(const Call& call) {
  const Shape& shape = call[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(call.integer("start", 0));
  const int64_t end = std::max(start, position(call.integer("end", rank)));
  return call.program.constant(Tensor::vector(Shape(shape.begin() + start, shape.begin() + end)));
}

Value constant_of_shape(const Call& call) {
  const auto value = call.node.get<TensorSourcePtr>("value", in_memory(Tensor::scalar(0.0F)));
  return expand(reshape(call.program.constant(value), {}), call.required_integers(0, "shape"));
}

Value range(const Call& call) {
  const auto operand = [&](size_t index) {
    const Value x = reshape(call[index], {});
    return cast(x, is_floating(x.dtype()) ? DType::kFloat64 : DType::kInt64);
  };
  // The program depends on the length alone, not on where the range starts.
  const Value quotient =
      cast(operand(1) - operand(0), DType::kFloat64) / cast(operand(2), DType::kFloat64);
  const double length = -call.content(unary(Op::kFloor, -quotient)).to_vector<double>()[0];
  if (!(length <= kMaxRangeLength)) {
    throw InputError("the range is endless or longer than {} elements", kMaxRangeLength);
  }
  const Value steps = positions(call.program, static_cast<int64_t>(std::max(length, 0.0)));
  return reshape(call[0], {}) + cast(steps, call[0].dtype()) * reshape(call[2], {});
}

Value reshape_to(const Call& call) {
  const Value x = call[0];
  Shape shape = call.required_integers(1, "shape");
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 0 && !call.node.flag("allowzero")) shape[i] = x.dimension(i);
  }
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    // Where both shapes are empty, their other dimensions decide.
    const bool ignores_zeros = x.size() == 0 && element_count(shape) == 0;
    const auto count = [&](Shape sizes) {
      if (ignores_zeros) std::erase(sizes, 0);
      return element_count(sizes);
    };
    const int64_t rest = count(shape);
    if (rest == 0 || count(x.shape()) % rest != 0) {
      *free = -1;
      throw InputError("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
    }
    *free = count(x.shape()) / rest;
  }
  return reshape(x, std::move(shape));
}

Value squeeze_axes(const Call& call) {
  if (const auto axes = call.integers(1, "axes")) return squeeze(call[0], *axes);
  Axes axes;
  const std::optional<BatchAxis> batch = call.batch_axis();
  for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
    // A slice of one row keeps its batch axis.
    if (call[0].shape()[axis] == 1 && (!batch || batch->axis != axis)) axes.push_back(axis);
  }
  return squeeze(call[0], axes);
}

Value unsqueeze_axes(const Call& call) {
  Value x = call[0];
  Axes axes = call.required_integers(1, "axes");
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank() + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = unsqueeze(x, axis);
  return x;
}

Value slice_axes(const Call& call) {
  Value x = call[0];
  const Axes starts = call.required_integers(1, "starts");
  const Axes ends = call.required_integers(2, "ends");
  const Axes axes = call.integers(3, "axes").value_or(axis_range(0, std::ssize(starts)));
  const Axes steps = call.integers(4, "steps").value_or(Axes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    throw InputError("starts, ends, axes and steps must be equally long, and no step 0");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.dimension(axes[i]);
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const int64_t last = step > 0 ? size : size - 1;
    const auto position = [&](int64_t index, int64_t first) {
      return std::clamp(index < 0 ? index + size : index, first, last);
    };
    const int64_t start = position(starts[i], 0);
    const int64_t span = (position(ends[i], step > 0 ? 0 : -1) - start) * (step > 0 ? 1 : -1);
    x = slice(x, {axes[i], start, step}, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1);
  }
  return x;
}

Value split(const Call& call) {
  const Value x = call[0];
  const int64_t axis = call.integer("axis", 0);
  const int64_t size = x.dimension(axis);
  const int64_t count = std::ssize(call.node.outputs);
  const std::optional<Axes> sizes = call.integers(1, "split");
  if (sizes && std::ssize(*sizes) != count) {
    throw InputError("{} sizes do not match {} outputs", sizes->size(), count);
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t length = sizes ? (*sizes)[i] : std::min((size + count - 1) / count, size - start);
    parts.push_back(narrow(x, axis, start, length));
    call.set_output(i, parts.back());
    start += length;
  }
  if (start != size) throw InputError("the parts add up to {}, not {}", start, size);
  return parts[0];
}

Value tile(const Call& call) {
  const Value x = call[0];
  const Axes repeats = call.required_integers(1, "repeats");
  if (std::ssize(repeats) != x.rank()) {
    throw InputError("repeats {} do not fit {}", to_string(repeats), to_string(x.shape()));
  }
  Shape spaced;
  Shape repeated;
  Shape result;
  for (int64_t i = 0; i < x.rank(); ++i) {
    const Shape pair = {repeats[i], x.shape()[i]};
    spaced.insert(spaced.end(), {1, x.shape()[i]});
    repeated.insert(repeated.end(), pair.begin(), pair.end());
    result.push_back(element_count(pair));
  }
  return reshape(expand(reshape(x, spaced), repeated), result);
}

// The index that supplies position `i`, which may lie outside a dimension of `size`.
int64_t padding_source(const std::string& mode, int64_t i, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(i, 0, size - 1);
  if (mode == "wrap") return (i % size + size) % size;
  const int64_t phase = std::abs(i) % (2 * size - 2);
  return phase < size ? phase : 2 * size - 2 - phase;
}

Value pad_in_mode(Value x, int64_t axis, int64_t before, int64_t after, const std::string& mode,
                  Value fill) {
  if (std::max(before, after) > kMaxRangeLength || std::min(before, after) < -x.shape()[axis]) {
    throw InputError("cannot pad {} by {} and {}", to_string(x.shape()), before, after);
  }
  const int64_t cut = std::max<int64_t>(-before, 0);
  x = narrow(x, axis, cut, x.shape()[axis] - cut + std::min<int64_t>(after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0) return x;
  const int64_t size = x.shape()[axis];
  if (mode != "constant") {
    if (size == 0) throw InputError("mode '{}' cannot pad an empty axis", mode);
    Axes sources = axis_range(-before, size + after);
    for (int64_t& i : sources) i = padding_source(mode, i, size);
    return gather(x, x.program().constant(Tensor::vector(sources)), axis);
  }
  const auto border = [&](int64_t width) {
    Shape shape = x.shape();
    shape[axis] = width;
    return expand(fill, shape);
  };
  return concat({border(before), x, border(after)}, axis);
}

Value pad(const Call& call) {
  Value x = call[0];
  const std::string mode = call.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Axes pads = call.required_integers(1, "pads");
  const Axes axes = call.integers(3, "axes").value_or(axis_range(0, x.rank()));
  if (pads.size() != 2 * axes.size()) {
    throw InputError("pads {} do not fit {} axes", to_string(pads), axes.size());
  }
  const Value fill =
      call.optional(2) ? reshape(call[2], {}) : scalar_like(x, call.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    x = pad_in_mode(x, x.axis(axes[i]), pads[i], pads[i + axes.size()], mode, fill);
  }
  return x;
}

Value center_crop_pad(const Call& call) {
  Value x = call[0];
  const Axes sizes = call.required_integers(1, "shape");
  const auto axes = call.node.get<Axes>("axes", axis_range(0, x.rank()));
  if (sizes.size() != axes.size() ||
      std::ranges::any_of(sizes, [](int64_t it) { return it < 0; })) {
    throw InputError("shape {} does not fit {} axes", to_string(sizes), axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - x.dimension(axes[i]);
    x = pad_in_mode(x, x.axis(axes[i]), growth / 2, growth - growth / 2, "constant",
                    scalar_like(x, 0));
  }
  return x;
}

// Moves blocks of pixels out of the channels of an image, or into them.
Value move_blocks(const Call& call, bool to_space) {
  const Value x = call[0];
  const int64_t block = call.node.require<int64_t>("blocksize");
  const auto divides = [&](int64_t size) { return size % block == 0; };
  if (x.rank() != 4 || block < 1 ||
      !(to_space ? divides(x.shape()[1]) && divides(x.shape()[1] / block)
                 : divides(x.shape()[2]) && divides(x.shape()[3]))) {
    throw InputError("{} does not divide into blocks of {}", to_string(x.shape()), block);
  }
  const int64_t batch = x.shape()[0];
  const int64_t depth = to_space ? x.shape()[1] / block / block : x.shape()[1];
  const int64_t height = to_space ? x.shape()[2] : x.shape()[2] / block;
  const int64_t width = to_space ? x.shape()[3] : x.shape()[3] / block;
  const bool depth_last = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  if (!to_space) {
    const Value blocks = reshape(x, {batch, depth, height, block, width, block});
    return reshape(transpose(blocks, depth_last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}),
                   {batch, depth * block * block, height, width});
  }
  const Value blocks =
      depth_last
          ? transpose(reshape(x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, depth, height * block, width * block});
}

}  // namespace

void add_shape_rules(Rules& rules) {
  rules["Identity"] = [](const Call& call) { return call[0]; };
  rules["Constant"] = [](const Call& call) {
    return call.program.constant(call.node.require<TensorSourcePtr>("value"));
  };
  rules["Shape"] = shape_of;
  rules["Size"] = [](const Call& call) {
    return call.program.constant(Tensor::scalar(call[0].size()));
  };
  rules["ConstantOfShape"] = constant_of_shape;
  rules["Range"] = range;
  rules["Reshape"] = reshape_to;
  rules["Flatten"] = [](const Call& call) {
    const int64_t axis = call.integer("axis", 1);
    return flatten(call[0], axis == call[0].rank() ? axis : call[0].axis(axis));
  };
  rules["Squeeze"] = squeeze_axes;
  rules["Unsqueeze"] = unsqueeze_axes;
  rules["Transpose"] = [](const Call& call) {
    Axes reversed = axis_range(0, call[0].rank());
    std::ranges::reverse(reversed);
    return transpose(call[0], call.node.get<Axes>("perm", reversed));
  };
  rules["Expand"] = [](const Call& call) {
    return expand(call[0], broadcast_shapes(call[0].shape(), call.required_integers(1, "shape")));
  };
  rules["Concat"] = [](const Call& call) {
    return concat(call.inputs(), call.node.require<int64_t>("axis"));
  };
  rules["Slice"] = slice_axes;
  rules["Split"] = split;
  rules["Tile"] = tile;
  rules["Pad"] = pad;
  rules["CenterCropPad"] = center_crop_pad;
  rules["DepthToSpace"] = [](const Call& call) { return move_blocks(call, true); };
  rules["SpaceToDepth"] = [](const Call& call) { return move_blocks(call, false); };
}

}  // namespace shoal::lowering
