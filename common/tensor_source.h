#pragma once

#include <functional>
#include <memory>
#include <span>

#include "common/file.h"
#include "common/tensor.h"

namespace shoal {

// A tensor whose bytes are read on demand, so that a table can stream from a file to the servers
// and on to an export without a whole copy in memory. Immutable; any thread may read.
class TensorSource {
 public:
  TensorSource(DType dtype, Shape shape);
  virtual ~TensorSource() = default;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  uint64_t byte_size() const { return size_ * size_of(dtype_); }
  // The first dimension; a scalar counts as one row.
  int64_t row_count() const { return shape_.empty() ? 1 : shape_[0]; }
  uint64_t row_bytes() const;

  // Fills `out`, a whole number of rows, with those from `first_row` on. Throws IoError, or
  // InputError when the file has been cut short.
  virtual void read_rows(int64_t first_row, std::span<std::byte> out) const = 0;

  // The whole tensor. It may share memory with the source, so callers must not write to it.
  virtual Tensor load() const;

  // Calls `visit(first_row, rows)` for consecutive runs of a few megabytes. `rows` is reused.
  void for_each_chunk(const std::function<void(int64_t, const Tensor&)>& visit) const;

 private:
  DType dtype_;
  Shape shape_;
  int64_t size_;
};

using TensorSourcePtr = std::shared_ptr<const TensorSource>;

TensorSourcePtr in_memory(Tensor tensor);

// Row-major little-endian elements at `offset`. Throws InputError if they pass the file's end.
TensorSourcePtr in_file(std::shared_ptr<const File> file, uint64_t offset, DType dtype,
                        Shape shape);

}  // namespace shoal
