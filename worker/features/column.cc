#include "worker/features/column.h"

#include <cmath>

namespace shoal {
namespace {

int64_t width_of(const Shape& shape) {
  if (shape.empty()) throw InputError("a column needs a dimension for its rows");
  return element_count(std::span(shape).subspan(1));
}

}  // namespace

struct Column::Lists {
  Column items;
  std::vector<int64_t> starts;
};

Column::Column(Tensor numbers)
    : shape_(numbers.shape()), width_(width_of(shape_)), numbers_(std::move(numbers)) {}

Column::Column(Shape shape, std::vector<std::string_view> cells, std::shared_ptr<const void> owner)
    : shape_(std::move(shape)),
      width_(width_of(shape_)),
      text_(std::make_shared<Text>(std::move(cells), std::move(owner))) {
  if (std::ssize(text_->cells) != element_count(shape_)) {
    throw InputError("{} cells do not fill shape {}", text_->cells.size(), to_string(shape_));
  }
}

Column Column::of_text(std::vector<std::string> cells) {
  const auto owner = std::make_shared<const std::vector<std::string>>(std::move(cells));
  return {{std::ssize(*owner)}, {owner->begin(), owner->end()}, owner};
}

Column Column::of_lists(Column items, std::vector<int64_t> starts) {
  Column column{Tensor()};
  column.shape_ = {std::ssize(starts) - 1};
  column.lists_ = std::make_shared<Lists>(std::move(items), std::move(starts));
  return column;
}

Column Column::of_sparse(Column lists, Sparsity sparsity) {
  lists.sparsity_ = std::make_shared<Sparsity>(std::move(sparsity));
  return lists;
}

const Column& Column::items() const { return lists_->items; }

std::span<const int64_t> Column::list_starts() const { return lists_->starts; }

std::string Column::cell_text(int64_t index) const {
  if (is_text()) return std::string(text()[index]);
  if (is_list()) {
    std::string list;
    for (int64_t item = list_starts()[index]; item < list_starts()[index + 1]; ++item) {
      if (item > list_starts()[index]) list += ' ';
      if (sparsity_) list += fmt::format("{}:", sparsity_->indices[item]);
      list += items().cell_text(item);
    }
    return list;
  }
  return visit_dtype(numbers_.dtype(), [&]<typename T>(T) {
    const T value = numbers_.values<T>()[index];
    if constexpr (std::is_floating_point_v<T>) {
      return std::isnan(value) ? std::string() : fmt::to_string(value);
    } else {
      return fmt::to_string(+value);
    }
  });
}

}  // namespace shoal
