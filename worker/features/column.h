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
  // One list a row: row r has the cells of `items` from starts[r] to starts[r + 1]. Such a column
  // is not text, has no numbers of its own, and has width 1.
  static Column of_lists(Column items, std::vector<int64_t> starts);

  // Which element of a vector each item of a list is.
  struct Sparsity {
    std::vector<uint64_t> indices;
    int64_t first_index = 1;  // Going by the file alone: 0 if it holds an index 0.
  };
  // Lists of float64 values that stand for vectors which are otherwise 0.
  static Column of_sparse(Column lists, Sparsity sparsity);

  bool is_text() const { return text_ != nullptr; }
  bool is_list() const { return lists_ != nullptr; }
  int64_t rows() const { return shape_[0]; }
  std::span<const int64_t> row_shape() const { return std::span(shape_).subspan(1); }
  int64_t width() const { return width_; }  // Cells in a row.

  const Tensor& numbers() const { return numbers_; }
  std::span<const std::string_view> text() const { return text_->cells; }
  const Column& items() const;
  std::span<const int64_t> list_starts() const;
  const Sparsity* sparsity() const { return sparsity_.get(); }  // Null for any other column.
  // Any kind of cell as text. A missing number is empty, and a list has spaces between its items.
  std::string cell_text(int64_t index) const;

 private:
  struct Lists;
  struct Text {
    std::vector<std::string_view> cells;
    std::shared_ptr<const void> owner;
  };

  Shape shape_;
  int64_t width_;
  Tensor numbers_;
  std::shared_ptr<const Text> text_;
  std::shared_ptr<const Lists> lists_;
  std::shared_ptr<const Sparsity> sparsity_;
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
