#include <numeric>

#include "worker/import/tensorflow/ops/expr.h"

namespace shoal::tf::ops {
namespace {

// The elements of the parts in turn, with -1 for those that are no constants.
std::optional<Shape> known_sizes(const std::vector<Operand>& parts) {
  Shape shape;
  for (const auto& [expr, number] : parts) {
    if (!expr) {
      shape.push_back(static_cast<int64_t>(number));
    } else if (const std::optional<Shape> values = expr.known()) {
      shape.insert(shape.end(), values->begin(), values->end());
    } else if (expr.has_rank(0) || (expr.has_rank(1) && expr.size(0) >= 0)) {
      shape.resize(
          shape.size() + (expr.has_rank(0) ? 1 : std::min(expr.size(0), kMaxDimensions + 1)), -1);
    } else {
      return std::nullopt;
    }
    if (std::ssize(shape) > kMaxDimensions) {
      throw InputError("a shape passes the limit of {} dimensions", kMaxDimensions);
    }
  }
  return shape;
}

// ONNX's inference sees nothing of a shape that is only partly constant.
Expr with_known_sizes(Expr x, const std::optional<Shape>& shape) {
  if (!shape) return x;
  x = of_rank(x, std::ssize(*shape));
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    Dimension& dimension = (*x.dimensions)[axis];
    if (dimension.size < 0) dimension.size = std::max<int64_t>((*shape)[axis], -1);
  }
  return x;
}

}  // namespace

Shape axes_between(int64_t begin, int64_t end) {
  Shape axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Expr of_rank(Expr x, int64_t rank) {
  if (rank < 0 || x.has_rank(rank)) return x;
  if (x.dimensions || rank > kMaxDimensions) {
    throw InputError("'{}' has shape {}, not {} dimensions", x.name, describe_shape(x), rank);
  }
  x.dimensions.emplace(rank);
  return x;
}

Expr sizes(const Expr& x, int64_t begin, int64_t end) {
  if (x.dimensions) {
    const auto place = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
    };
    Shape shape = axes_between(place(begin), place(end));
    for (int64_t& axis : shape) axis = x.size(axis);
    if (std::ranges::all_of(shape, [](int64_t it) { return it >= 0; })) return x.integers(shape);
  }
  Attributes attributes = {{"start", begin}};
  if (end != kMaxDimensions) attributes["end"] = end;
  return of_rank(emit("Shape", {x}, attributes), 1);
}

Expr extent(const Expr& x, int64_t axis) {
  return x.dimensions && x.size(axis) >= 0 ? x.integer(x.size(axis)) : element(sizes(x), axis);
}

Expr join(const Expr& context, const std::vector<Operand>& parts) {
  if (parts.size() == 1 && parts[0].expr) return flat(to_int64(parts[0].expr));
  if (std::ranges::all_of(parts, [](const Operand& it) { return !it.expr || it.expr.content; })) {
    return context.integers(known_sizes(parts).value());
  }
  Exprs vectors(parts.size());
  std::ranges::transform(parts, vectors.begin(), [&](const Operand& it) {
    return it.expr ? flat(to_int64(it.expr)) : context.integers({static_cast<int64_t>(it.number)});
  });
  return concat(vectors, 0);
}

Expr reshape(const Expr& x, const std::vector<Operand>& shape) {
  const std::optional<Shape> known = known_sizes(shape);
  return with_known_sizes(emit("Reshape", {x, join(x, shape)}, {{"allowzero", int64_t{1}}}), known);
}

Expr expand(const Expr& x, const std::vector<Operand>& shape) {
  const std::optional<Shape> known = known_sizes(shape);
  return with_known_sizes(emit("Expand", {x, join(x, shape)}), known);
}

Expr flat(const Expr& x) {
  if (x.has_rank(1)) return x;
  return x.content ? x.constant(x.content->reshaped({x.content->size()})) : reshape(x, {-1});
}

Expr as_scalar(const Expr& x) { return x.has_rank(0) ? x : reshape(x, {}); }

Expr unsqueeze(const Expr& x, const Shape& axes) {
  return axes.empty() ? x : emit("Unsqueeze", {x, x.integers(axes)});
}

Expr squeeze(const Expr& x, const Shape& axes) {
  return axes.empty() ? x : emit("Squeeze", {x, x.integers(axes)});
}

Expr transpose(const Expr& x, const Shape& permutation) {
  const Shape unchanged = axes_between(0, std::ssize(permutation));
  if (!std::ranges::is_permutation(permutation, unchanged)) {
    throw InputError("{} is no permutation", to_string(permutation));
  }
  Expr ranked = of_rank(x, std::ssize(permutation));
  if (permutation == unchanged) return ranked;
  return emit("Transpose", {ranked}, {{"perm", permutation}});
}

Expr move_axis(const Expr& x, int64_t from, int64_t to) {
  Shape permutation = axes_between(0, x.rank());
  from = normalize_axis(from, x.rank());
  std::erase(permutation, from);
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, permutation);
}

Expr channels_first(const Expr& x) { return move_axis(x, -1, 1); }

Expr channels_last(const Expr& x) { return move_axis(x, 1, -1); }

Expr swap_last_two(const Expr& x) {
  if (x.dimensions) return move_axis(x, -1, -2);
  return emit("Einsum", {x}, {{"equation", std::string("...ij->...ji")}});
}

Expr concat(const Exprs& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  const auto ranked =
      std::ranges::find_if(parts, [](const Expr& it) { return it.dimensions.has_value(); });
  return of_rank(emit("Concat", parts, {{"axis", axis}}),
                 ranked == parts.end() ? -1 : ranked->rank());
}

Exprs split(const Expr& x, int64_t axis, int64_t count) {
  if (count < 1) throw InputError("it cannot make {} parts", count);
  if (count == 1) return {x};
  // Given their sizes, parts must be equal and may be empty.
  const Expr lengths = emit("Expand", {extent(x, axis) / count, x.integers({count})});
  Exprs parts = emit("Split", {x, lengths}, {{"axis", axis}}, count);
  for (Expr& part : parts) part = of_rank(part, x.dimensions ? x.rank() : -1);
  return parts;
}

Expr slice(const Expr& x, int64_t axis, const Operand& begin, const Operand& end) {
  return of_rank(emit("Slice", {x, join(x, {begin}), join(x, {end}), x.integers({axis})}),
                 x.dimensions ? x.rank() : -1);
}

Expr reversed(const Expr& x, const Expr& axes) {
  if (axes.size(0) == 0) return x;
  const Expr back = expand(x.integer(-1), {sizes(axes)});
  Expr result = emit("Slice", {x, back, expand(x.integer(INT64_MIN), {sizes(axes)}), axes, back});
  result.dimensions = x.dimensions;
  return result;
}

Expr pad(const Expr& x, const Expr& axes, const Expr& before, const Expr& after, const Expr& fill) {
  return of_rank(emit("Pad", {x, join(x, {before, after}), fill, axes}),
                 x.dimensions ? x.rank() : -1);
}

}  // namespace shoal::tf::ops
