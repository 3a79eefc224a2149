#include "worker/features/column.h"

#include <cmath>

namespace shoal {
namespace {

int64_t width_of(const Shape& shape) {
  if (shape.empty()) throw InputError("a column needs a dimension for its rows");
  return element_count(std::span(shape).subspan(1));
}

}  // namespace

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

std::string Column::cell_text(int64_t index) const {
  if (is_text()) return std::string(text()[index]);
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
