#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/tensor.h"

namespace shoal {

// The raw values of one column, or one array, for some rows. Copies share the values.
class Column {
 public:
  // [rows, ...] of any type. NaN is a missing value.
  explicit Column(Tensor numbers);
  // Row-major cells of the shape [rows, ...], over bytes that `owner` keeps alive. An empty cell
  // is a missing value.
  Column(Shape shape, std::vector<std::string_view> cells, std::shared_ptr<const void> owner);
  // One cell a row.
  static Column of_text(std::vector<std::string> cells);

  bool is_text() const { return text_ != nullptr; }
  int64_t rows() const { return shape_[0]; }
  std::span<const int64_t> row_shape() const { return std::span(shape_).subspan(1); }
  int64_t width() const { return width_; }  // Cells in a row.

  const Tensor& numbers() const { return numbers_; }
  std::span<const std::string_view> text() const { return text_->cells; }
  // Either kind of cell as text; a missing number is empty.
  std::string cell_text(int64_t index) const;

 private:
  struct Text {
    std::vector<std::string_view> cells;
    std::shared_ptr<const void> owner;
  };

  Shape shape_;
  int64_t width_;
  Tensor numbers_;
  std::shared_ptr<const Text> text_;
};

// By name. All have the same number of rows.
using Columns = std::map<std::string, Column, std::less<>>;

// A fault in one row. The message names the column and the cause; whoever knows where the rows
// came from adds the place.
class RowError : public InputError {
 public:
  RowError(int64_t row, const std::string& message) : InputError(message), row_(row) {}
  int64_t row() const { return row_; }

 private:
  int64_t row_;
};

}  // namespace shoal
