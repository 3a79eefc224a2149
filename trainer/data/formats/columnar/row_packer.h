#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/data/format.h"

namespace shoal::data {

// How a column of this type is packed, or nothing if the type is not supported. Booleans, decimals,
// dates, times and UUIDs become the text that a CSV file would have.
std::optional<Layout::Entry> packed_entry(const std::string& name, const arrow::DataType& type);

// Turns Arrow's arrays into the rows of packed_rows.h. Throws InputError without the file's name.
class RowPacker {
 public:
  // One array for each column of `layout`, which must outlive the packer.
  RowPacker(const Layout& layout, uint64_t fixed_bytes, const arrow::ArrayVector& arrays);
  ~RowPacker();

  int64_t rows_left() const { return std::ssize(row_bytes_) - next_row_; }
  // Appends the next row to `bytes`, and its end to `offsets`, until either limit is passed.
  void pack(int64_t max_rows, uint64_t max_bytes, std::string& bytes,
            std::vector<uint64_t>& offsets);

 private:
  class PlainColumn;

  uint64_t fixed_bytes_;
  std::vector<PlainColumn> columns_;
  std::vector<uint64_t> row_bytes_;
  int64_t next_row_ = 0;
};

}  // namespace shoal::data
