#include "worker/backend/view.h"

#include <ranges>

#include "worker/program/math.h"

namespace shoal {
namespace {

// The stride of a dimension of size 1 means nothing.
bool strides_agree(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && a[i] != b[i]) return false;
  }
  return true;
}

}  // namespace

Axes View::memory_order() const {
  Axes order = row_major_order(rank());
  const auto key = [&](int64_t axis) {
    return shape[axis] == 1 ? std::numeric_limits<int64_t>::max() : std::abs(strides[axis]);
  };
  std::ranges::stable_sort(order, std::greater{}, key);
  return order;
}

bool View::is_dense_in(const Axes& order) const {
  return strides_agree(shape, strides, dense_strides(shape, order));
}

bool View::is_row_major() const { return is_dense_in(row_major_order(rank())); }

bool View::has_same_elements(const View& other) const {
  return size_of(dtype) == size_of(other.dtype) && offset == other.offset && shape == other.shape &&
         strides_agree(shape, strides, other.strides);
}

Axes row_major_order(int64_t rank) { return axis_range(0, rank); }

Axes channels_last_order(int64_t rank) {
  Axes order = row_major_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape dense_strides(const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

View transposed(const View& view, const Axes& permutation) {
  View result = view;
  for (size_t i = 0; i < permutation.size(); ++i) {
    result.shape[i] = view.shape[permutation[i]];
    result.strides[i] = view.strides[permutation[i]];
  }
  return result;
}

View expanded(const View& view, const Shape& shape) {
  View result{view.buffer, view.dtype, shape, Shape(shape.size(), 0), view.offset};
  for (int64_t i = 0; i < view.rank(); ++i) {
    if (view.shape[i] != 1) result.strides[result.rank() - view.rank() + i] = view.strides[i];
  }
  return result;
}

View sliced(View view, SliceRange range, int64_t count) {
  if (count > 0) view.offset += range.start * view.strides[range.axis];
  view.strides[range.axis] *= range.step;
  view.shape[range.axis] = count;
  return view;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  View result{view.buffer, view.dtype, shape, Shape(shape.size(), 1), view.offset};
  if (view.size() == 0) return result;
  // From the innermost dimension out, the new ones use up runs of evenly spaced elements.
  int64_t source = view.rank();
  int64_t left = 1;
  int64_t stride = 1;
  for (int64_t axis = result.rank() - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      if (view.shape[--source] == 1) continue;
      if (left == 1) stride = view.strides[source];
      if (view.strides[source] != stride * left) return std::nullopt;
      left *= view.shape[source];
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

void merge_dimensions(std::span<View> views, const Axes& order) {
  const std::vector<View> original(views.begin(), views.end());
  for (View& view : views) view.shape = view.strides = {};
  for (const int64_t axis : order) {
    const int64_t size = original[0].shape[axis];
    if (size == 1) continue;
    bool merges = !views[0].shape.empty();
    for (size_t i = 0; i < views.size() && merges; ++i) {
      merges = views[i].strides.back() == original[i].strides[axis] * size;
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (!merges) {
        views[i].shape.push_back(1);
        views[i].strides.push_back(0);
      }
      views[i].shape.back() *= size;
      views[i].strides.back() = original[i].strides[axis];
    }
  }
}

}  // namespace shoal
