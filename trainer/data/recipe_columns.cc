#include "trainer/data/recipe_columns.h"

#include <algorithm>
#include <map>

#include "worker/features/text.h"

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

// These three give an example and what is wrong with it, or nothing.
std::string doubt_of_decimals(std::span<const std::string_view> ids) {
  const auto is_decimal = [](std::string_view id) {
    return id.ends_with(".0") && parse_integer(id);
  };
  const auto example = std::ranges::find_if(ids, is_decimal);
  // Among others such as 7.5, it is meant as it stands.
  const auto is_other = [&](std::string_view id) {
    return id.find('.') != id.npos && !is_decimal(id);
  };
  if (example == ids.end() || std::ranges::any_of(ids, is_other)) return "";
  return fmt::format("'{}'. Ids are text, so that is not the id '{}'", *example,
                     example->substr(0, example->size() - 2));
}

std::string doubt_of_accents(std::span<const std::string_view> ids) {
  // In UTF-8, this byte starts the combining accents U+0300 to U+033F and nothing else.
  const auto example = std::ranges::find_if(
      ids, [](std::string_view id) { return id.find('\xcc') != id.npos && is_utf8(id); });
  if (example == ids.end()) return "";
  return in_quotes(*example) +
         ", whose accent is a character of its own. Ids are text, so that is not the id with an "
         "accented letter";
}

std::string doubt_of_spellings(std::span<const std::string_view> ids) {
  // Shorter ones are often codes in which the letter case means something.
  constexpr size_t kFewestLetters = 3;
  std::map<std::string, std::string_view> seen;
  for (const std::string_view id : ids) {
    std::string plain = lower_case(id.ends_with('.') ? id.substr(0, id.size() - 1) : id);
    if (plain.size() < kFewestLetters) continue;
    const std::string_view first = seen.emplace(std::move(plain), id).first->second;
    if (first == id) continue;
    return fmt::format("{}. Ids are text, so that is not the id {}", in_quotes(id),
                       in_quotes(first));
  }
  return "";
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

bool warn_of_doubtful_ids(const Recipe& recipe, const Columns& columns, const Path& path,
                          const Log& log) {
  constexpr size_t kCellsChecked = 256;
  for (const Feature& feature : recipe.features()) {
    const Transform transform = feature.spec.transform;
    if (transform != Transform::kHash && transform != Transform::kVocabulary) continue;
    for (const std::string& name : feature.raw_columns()) {
      const Column& column = columns.at(name);
      if (!column.is_text()) continue;
      const auto cells = column.text().first(std::min(column.text().size(), kCellsChecked));
      std::string doubt = doubt_of_decimals(cells);
      if (doubt.empty()) doubt = doubt_of_accents(cells);
      if (doubt.empty()) doubt = doubt_of_spellings(cells);
      if (doubt.empty()) continue;
      log.warn(
          "{}: column '{}' has ids such as {}: write them the same way for training and prediction",
          path.string(), name, doubt);
      return true;
    }
  }
  return false;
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
