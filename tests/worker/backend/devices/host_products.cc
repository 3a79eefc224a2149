#include "tests/worker/backend/devices/host_products.h"

#include <bit>

#include "worker/backend/view.h"

namespace shoal::testing {
namespace {

struct Floats {
  void* address;
  bool is_narrow;

  double operator[](int64_t at) const {
    if (!is_narrow) return static_cast<float*>(address)[at];
    return std::bit_cast<float>(uint32_t{static_cast<uint16_t*>(address)[at]} << 16);
  }
  void set(int64_t at, double value) const {
    const auto single = static_cast<float>(value);
    if (is_narrow) {
      static_cast<uint16_t*>(address)[at] = (std::bit_cast<uint32_t>(single) + 0x8000) >> 16;
    } else {
      static_cast<float*>(address)[at] = single;
    }
  }
};

int64_t offset_in(const gpu::Matrices& matrices, int64_t batch, int64_t row, int64_t column) {
  if (matrices.is_transposed) std::swap(row, column);
  return batch * matrices.batch_stride + row * matrices.row_stride + column;
}

// Of the element at `offset` in a channels-last array.
Shape indices_of(const Shape& shape, int64_t offset) {
  Shape indices = dense_strides(shape, channels_last_order(std::ssize(shape)));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    indices[axis] = offset / indices[axis] % shape[axis];
  }
  return indices;
}

}  // namespace

void multiply(const gpu::MatMul& product, std::span<void* const> addresses) {
  const Floats a{addresses[0], product.precision == Precision::kBfloat16};
  const Floats b{addresses[1], a.is_narrow};
  const Floats result{addresses[2], product.narrow_result};
  for (int64_t at = 0; at < product.batch * product.m * product.n; ++at) {
    const int64_t batch = at / product.n / product.m;
    const int64_t row = at / product.n % product.m;
    const int64_t column = at % product.n;
    double sum = product.has_bias ? Floats{addresses[3], result.is_narrow}[column] : 0;
    for (int64_t k = 0; k < product.k; ++k) {
      sum += a[offset_in(product.a, batch, row, k)] * b[offset_in(product.b, batch, k, column)];
    }
    result.set(at, product.has_relu ? std::max(sum, 0.0) : sum);
  }
}

void convolve(const gpu::Convolution& convolution, std::span<void* const> addresses) {
  const auto& [op, x, w, y, strides, dilations, pads, precision] = convolution;
  const auto array = [&](int which) {
    return Floats{addresses[which], convolution.precision == Precision::kBfloat16};
  };
  const int written = op == Op::kConvInputGradient ? 0 : op == Op::kConv ? 2 : 1;
  std::vector<double> sums(element_count(written == 0 ? x : written == 1 ? w : y));
  const Shape x_strides = dense_strides(x, channels_last_order(std::ssize(x)));
  const int64_t filter_size = element_count(w) / w[0];
  std::vector<Shape> taps(filter_size);
  for (int64_t i = 0; i < filter_size; ++i) taps[i] = indices_of(w, i);
  for (int64_t y_at = 0; y_at < element_count(y); ++y_at) {
    const Shape place = indices_of(y, y_at);
    const int64_t group = place[1] / (y[1] / (x[1] / w[1]));
    for (int64_t i = 0; i < filter_size; ++i) {
      int64_t x_at = place[0] * x_strides[0] + group * w[1] + taps[i][1];
      bool is_inside = true;
      for (size_t axis = 2; axis < x.size(); ++axis) {
        const int64_t index =
            place[axis] * strides[axis - 2] + taps[i][axis] * dilations[axis - 2] - pads[axis - 2];
        is_inside = is_inside && index >= 0 && index < x[axis];
        x_at += index * x_strides[axis];
      }
      if (!is_inside) continue;
      const int64_t w_at = place[1] * filter_size + i;
      if (written == 0) sums[x_at] += array(1)[w_at] * array(2)[y_at];
      if (written == 1) sums[w_at] += array(0)[x_at] * array(2)[y_at];
      if (written == 2) sums[y_at] += array(0)[x_at] * array(1)[w_at];
    }
  }
  for (int64_t at = 0; at < std::ssize(sums); ++at) array(written).set(at, sums[at]);
}

}  // namespace shoal::testing
