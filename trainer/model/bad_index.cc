#include "trainer/model/bad_index.h"

namespace shoal {

InputError locate(const IndexError& error, const Recipe& recipe, const NamedTensors& inputs,
                  int64_t rows, const std::function<std::string(int64_t)>& describe_row,
                  const std::function<std::string(std::string_view, int64_t)>& describe_element) {
  if (error.count % rows != 0) return InputError(error.what());
  const int64_t width = error.count / rows;
  const int64_t row = error.position / width;
  const int64_t element = error.position % width;
  // The cell that holds the id, or failing that (the graph added an offset) the one in its place.
  std::string holding;
  std::string in_place;
  for (const Feature& feature : recipe.features()) {
    const Tensor& input = inputs.at(feature.input.name);
    if (is_floating(input.dtype())) continue;
    const std::vector<int64_t> ids = input.rows(row, row + 1).to_vector<int64_t>();
    const bool same_shape = std::ssize(ids) == width;
    if (same_shape) in_place = describe_element(feature.input.name, element);
    const auto found = std::find(ids.begin() + (same_shape ? element : 0), ids.end(), error.index);
    if (found != ids.end()) holding = describe_element(feature.input.name, found - ids.begin());
  }
  const std::string& cell = holding.empty() ? in_place : holding;
  return InputError("{}{}{}: {}", describe_row(row), cell.empty() ? "" : ", ", cell, error.what());
}

}  // namespace shoal
