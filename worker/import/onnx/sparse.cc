#include "worker/import/onnx/sparse.h"

#include "common/error.h"

namespace shoal::onnx_import {
namespace {

constexpr int64_t kMaxSparseElements = int64_t{1} << 28;

class SparseSource : public TensorSource {
 public:
  // `places` are row-major and ascending.
  SparseSource(Shape shape, Tensor values, std::vector<int64_t> places)
      : TensorSource(values.dtype(), std::move(shape)),
        values_(std::move(values)),
        places_(std::move(places)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    const size_t width = size_of(dtype());
    const auto first = static_cast<int64_t>(first_row * row_bytes() / width);
    const int64_t end = first + static_cast<int64_t>(out.size() / width);
    std::ranges::fill(out, std::byte{});
    for (auto it = std::ranges::lower_bound(places_, first); it != places_.end() && *it < end;
         ++it) {
      std::ranges::copy(values_.bytes().subspan((it - places_.begin()) * width, width),
                        out.subspan((*it - first) * width).begin());
    }
  }

 private:
  Tensor values_;
  std::vector<int64_t> places_;
};

}  // namespace

TensorSourcePtr read_sparse(const onnx::SparseTensorProto& proto, TensorReader& tensors) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (element_count(shape) > kMaxSparseElements) {
    throw InputError("a sparse tensor may have at most {} elements", kMaxSparseElements);
  }
  const Tensor values = tensors.read(proto.values())->load();
  const Tensor indices = tensors.read(proto.indices())->load().cast(DType::kInt64);
  // An index is either one row-major place or a row of coordinates.
  const Shape bounds = indices.shape().size() == 1 ? Shape{element_count(shape)} : shape;
  if (indices.size() != values.size() * std::ssize(bounds)) {
    throw InputError("indices {} do not fit {} values", to_string(indices.shape()), values.size());
  }
  const int64_t* index = indices.values<const int64_t>().data();
  std::vector<int64_t> places(values.size());
  for (int64_t& place : places) {
    for (const int64_t bound : bounds) {
      if (*index < 0 || *index >= bound) throw InputError("index {} is out of range", *index);
      place = place * bound + *index++;
    }
  }
  if (!std::ranges::is_sorted(places)) throw InputError("its indices are not in ascending order");
  return std::make_shared<SparseSource>(shape, values, std::move(places));
}

}  // namespace shoal::onnx_import
