#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shoal/namespace.h"

namespace shoal::v1 {

using Dims = std::vector<int64_t>;
using Keys = std::vector<int64_t>;

// Row-major floats that never change. Copies share them, and any thread may read them.
class Array {
 public:
  // An empty vector.
  Array() = default;
  // Throws ShapeError unless `values` has as many elements as `dims` says.
  Array(Dims dims, std::vector<float> values);
  // Over elements that `data` keeps alive.
  Array(Dims dims, std::shared_ptr<const float> data);

  static Array full(Dims dims, float value);
  static Array zeros(Dims dims) { return full(std::move(dims), 0); }
  // Borrows `values` without a copy. Leave them alive and unchanged until the call that gets the
  // array has returned, or its future is ready.
  static Array view(Dims dims, std::span<const float> values);

  const Dims& dims() const { return dims_; }
  size_t size() const { return size_; }
  const float* data() const { return data_.get(); }
  const float* begin() const { return data(); }
  const float* end() const { return data() + size_; }
  float operator[](size_t index) const { return data()[index]; }
  std::vector<float> to_vector() const { return {begin(), end()}; }

  // This array, or for a view a copy that owns its elements.
  Array owned() const;

 private:
  Dims dims_ = {0};
  size_t size_ = 0;
  std::shared_ptr<const float> data_;
};

// What a read found, all of it from one version.
struct Value : Array {
  int64_t version = 0;
};

}  // namespace shoal::v1
