#include "worker/features/lists.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "worker/features/text.h"

namespace shoal {
namespace {

Column split_cells(const Column& column, std::string_view split, int64_t length, Items kind) {
  std::vector<std::string_view> all;
  std::vector<std::string_view> items;
  std::vector<int64_t> starts(column.rows() + 1);
  for (int64_t row = 0; row < column.rows(); ++row) {
    const std::string_view list = column.text()[row];
    split_list(list, split, length, items);
    // A cell such as "NA" is a missing list, not a list of one missing number.
    if (kind == Items::kNumbers && items.size() == 1 &&
        std::isnan(parse_number(list).value_or(0))) {
      items.clear();
    }
    all.insert(all.end(), items.begin(), items.end());
    starts[row + 1] = std::ssize(all);
  }
  Shape shape = {std::ssize(all)};
  return Column::of_lists({std::move(shape), std::move(all), std::make_shared<Column>(column)},
                          std::move(starts));
}

// Each number is a list of one, or of none if it is missing.
Column lists_of_one(const Column& column) {
  std::vector<std::string> items;
  std::vector<int64_t> starts(column.rows() + 1);
  for (int64_t row = 0; row < column.rows(); ++row) {
    std::string item = column.cell_text(row);
    if (!item.empty()) items.push_back(std::move(item));
    starts[row + 1] = std::ssize(items);
  }
  return Column::of_lists(Column::of_text(std::move(items)), std::move(starts));
}

// Without a separator, "a|b" would pass for one id.
void refuse_unsplit_text(const std::string& name, const Column& column) {
  for (int64_t row = 0; row < column.rows(); ++row) {
    if (column.text()[row].empty()) continue;
    throw RowError(row, fmt::format("column '{}': {} is text, not a list; to read lists from text, "
                                    "train with `split`, the text between their items",
                                    name, in_quotes(column.text()[row])));
  }
}

}  // namespace

Column as_lists(const std::string& name, const Column& column,
                const std::optional<std::string>& split, int64_t length, Items items) {
  if (column.sparsity() != nullptr) {
    throw InputError("column '{}' is a vector, not a list; the lists are 'indices' and 'values'",
                     name);
  }
  if (column.is_list()) return column;
  if (column.is_text() && split && column.width() == 1) {
    return split_cells(column, *split, length, items);
  }
  if (column.row_shape().empty()) {
    if (column.is_text()) refuse_unsplit_text(name, column);
    if (items == Items::kNumbers) return lists_of_one(column);
  }
  std::vector<int64_t> starts(column.rows() + 1);
  for (int64_t row = 0; row <= column.rows(); ++row) starts[row] = row * column.width();
  return Column::of_lists(column, std::move(starts));
}

int64_t commonest_length(const Column& lists) {
  const auto starts = lists.list_starts();
  std::map<int64_t, int64_t> counts = {{1, 0}};
  for (int64_t row = 0; row < lists.rows(); ++row) {
    if (starts[row + 1] > starts[row]) ++counts[starts[row + 1] - starts[row]];
  }
  return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })
      ->first;
}

Column as_vectors(const std::string& name, const Column& lists, int64_t width,
                  std::string_view advice) {
  const auto starts = lists.list_starts();
  for (int64_t row = 0; row < lists.rows(); ++row) {
    const int64_t count = starts[row + 1] - starts[row];
    if (count == 0 || count == width) continue;
    throw RowError(row, fmt::format("column '{}': the list has {} {}, not {}{}", name, count,
                                    count == 1 ? "item" : "items", width, advice));
  }
  const Column& items = lists.items();
  const Shape shape = {lists.rows(), width};
  if (!items.is_text() && starts.back() == element_count(shape)) {
    return Column(items.numbers().reshaped(shape));
  }
  const auto spread = [&]<typename T>(std::span<const T> values, T missing) {
    std::vector<T> cells(element_count(shape), missing);
    for (int64_t row = 0; row < lists.rows(); ++row) {
      std::ranges::copy(values.subspan(starts[row], starts[row + 1] - starts[row]),
                        cells.begin() + row * width);
    }
    return cells;
  };
  if (!items.is_text() && is_floating(items.numbers().dtype())) {
    const std::vector<double> values = items.numbers().to_vector<double>();
    return Column(Tensor::of(shape, spread(std::span(values), std::nan(""))));
  }
  // As text, integers can be missing and still lose no digit.
  std::vector<std::string> written(items.is_text() ? 0 : starts.back());
  for (int64_t i = 0; i < std::ssize(written); ++i) written[i] = items.cell_text(i);
  const auto text =
      std::make_shared<Column>(items.is_text() ? items : Column::of_text(std::move(written)));
  return {shape, spread(text->text(), std::string_view("")), text};
}

Column as_dense(const std::string& name, const Column& sparse, int64_t width, int64_t first_index) {
  const auto starts = sparse.list_starts();
  const auto values = sparse.items().numbers().values<double>();
  const Tensor dense = Tensor::zeros(DType::kFloat64, {sparse.rows(), width});
  const auto out = dense.values<double>();
  for (int64_t row = 0; row < sparse.rows(); ++row) {
    for (int64_t item = starts[row]; item < starts[row + 1]; ++item) {
      const uint64_t index = sparse.sparsity()->indices[item];
      const uint64_t place = index - first_index;
      if (place >= static_cast<uint64_t>(width)) {
        throw RowError(row, fmt::format("column '{}': there is an index {}, but the model's input "
                                        "holds the indices from {} to {}",
                                        name, index, first_index, first_index + width - 1));
      }
      out[row * width + place] = values[item];
    }
  }
  return Column(dense);
}

}  // namespace shoal
