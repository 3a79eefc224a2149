#pragma once

#include <arrow/record_batch.h>
#include <arrow/result.h>

#include <memory>
#include <vector>

#include "common/error.h"
#include "common/file.h"

namespace shoal::data {

// Throws InputError with Arrow's message; the scanner adds the file.
inline void require_ok(const arrow::Status& status) {
  if (!status.ok()) throw InputError(status.message());
}

template <typename T>
T required(arrow::Result<T> result) {
  require_ok(result.status());
  return std::move(result).ValueUnsafe();
}

// The record batches of a Parquet or Arrow file, read on the calling thread. Failures are thrown
// without the file's name.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  virtual const arrow::Schema& schema() const = 0;
  // Once, before `next`: the fields to read, in increasing order.
  virtual void select(const std::vector<int>& fields) = 0;
  // Null after the last.
  virtual std::shared_ptr<arrow::RecordBatch> next() = 0;
};

// Tells Parquet and Arrow's two forms apart by the file's first bytes.
std::unique_ptr<BatchSource> open_batches(const Path& path);

}  // namespace shoal::data
