#include "trainer/data/recipe_columns.h"

#include <algorithm>

namespace shoal::data {
namespace {

ColumnRequest::Use use_of(const std::string& column, const FeatureSpec& spec) {
  bool is_number =
      !spec.split && spec.transform != Transform::kHash && spec.transform != Transform::kVocabulary;
  for (const Cross& cross : spec.crosses) {
    for (const CrossPart& part : cross) is_number |= part.column == column && part.boundaries;
  }
  return is_number ? ColumnRequest::Use::kNumber : ColumnRequest::Use::kText;
}

}  // namespace

ColumnRequest input_columns(const Recipe& recipe) {
  ColumnRequest request{.names = recipe.names()};
  for (const Feature& feature : recipe.features()) {
    const std::string purpose = fmt::format("input '{}'", feature.input.name);
    for (const std::string& column : feature.raw_columns()) {
      request.add(column, purpose, use_of(column, feature.spec));
    }
  }
  return request;
}

std::string describe_element(const Feature& feature, const Layout& layout, int64_t element) {
  for (const std::string& name : feature.spec.columns) {
    const auto column = std::ranges::find(layout.columns, name, &Layout::Entry::name);
    if (column == layout.columns.end()) break;
    const int64_t cells = element_count(column->row_shape);
    const int64_t width = feature.spec.length.value_or(cells);
    if (element < width) {
      return fmt::format("column '{}'{}", name, cells > 1 ? fmt::format("[{}]", element) : "");
    }
    element -= width;
  }
  return fmt::format("input '{}'", feature.input.name);
}

void with_place(const Path& path, const std::function<std::string(int64_t)>& describe_row,
                const std::function<void()>& work) {
  try {
    work();
  } catch (const RowError& error) {
    throw InputError("{}: {}", describe_row(error.row()), error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace shoal::data
