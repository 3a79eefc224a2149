#include "worker/features/field.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "worker/features/text.h"

namespace shoal {
namespace {

// Beyond this, not every integer is a double.
constexpr double kExactDoubles = 0x1p53;

Shape without_ones(std::span<const int64_t> shape) {
  Shape rest(shape.begin(), shape.end());
  std::erase(rest, 1);
  return rest;
}

std::string with_batch(const Shape& shape) {
  std::string text = "[batch";
  for (const int64_t size : shape) text += size < 0 ? ", ?" : fmt::format(", {}", size);
  return text + "]";
}

// Applies `missing` and `clip` to the cells of one field, giving doubles or exact integers.
template <typename T>
class CellReader {
 public:
  CellReader(const Feature& feature, const Field& field) : feature_(feature), field_(field) {
    if (feature.spec.clip) std::tie(low_, high_) = *feature.spec.clip;
  }

  T from_text(std::string_view text, int64_t index) const {
    if constexpr (std::is_integral_v<T>) {
      if (const auto integer = parse_integer(text)) return from_number(*integer, index);
    }
    if (const auto number = parse_number(text)) return from_double(*number, index);
    if (feature_.input.dtype == DType::kBool) {
      if (const auto truth = parse_boolean(text)) return *truth;
    }
    field_.fail(index, in_quotes(text) + " is not a number");
  }

  template <typename From>
  T from_number(From value, int64_t index) const {
    const auto number = static_cast<double>(value);
    if constexpr (std::is_integral_v<T> && std::is_integral_v<From>) {
      if (number >= low_ && number <= high_ && std::in_range<T>(+value)) return value;
    }
    return from_double(number, index);
  }

 private:
  T from_double(double value, int64_t index) const {
    if (!std::isfinite(value)) [[unlikely]] {
      value = replace_missing(value, index);
    }
    value = std::clamp(value, low_, high_);
    if constexpr (std::is_integral_v<T>) {
      if (value != std::floor(value) || std::abs(value) > kExactDoubles) {
        field_.fail(index, fmt::format("{} is not an integer that the {} input '{}' can hold",
                                       value, feature_.input.dtype, feature_.input.name));
      }
    }
    return static_cast<T>(value);
  }

  double replace_missing(double value, int64_t index) const {
    if (std::isinf(value)) {
      field_.fail(index, in_quotes(field_.column.cell_text(index)) + " is not a finite number");
    }
    if (feature_.spec.missing) return *feature_.spec.missing;
    if (feature_.spec.transform == Transform::kStandardize) return value;
    field_.fail(index, fmt::format("the number is missing; to fill such gaps, train with "
                                   "`missing = 0` or another value in data.inputs.{}",
                                   feature_.input.name));
  }

  const Feature& feature_;
  const Field& field_;
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
};

template <typename T>
FieldValues<T> read_values(const Feature& feature, const Field& field) {
  const Column& column = field.column;
  const CellReader<T> reader(feature, field);
  FieldValues<T> result{std::vector<T>(column.rows() * field.width)};
  std::vector<T>& values = result.values;

  if (feature.spec.split) {
    std::vector<std::string_view> items;
    for (int64_t row = 0; row < column.rows(); ++row) {
      const std::string list = column.cell_text(row);
      split_list(list, *feature.spec.split, field.width, items);
      // A cell such as "NA" is a missing list, not a list of one missing number.
      if (items.size() == 1 && std::isnan(parse_number(list).value_or(0))) items.clear();
      result.used.push_back(std::ssize(items));
      for (int64_t i = 0; i < std::ssize(items); ++i) {
        values[row * field.width + i] = reader.from_text(items[i], row);
      }
    }
  } else if (column.is_text()) {
    const auto cells = column.text();
    for (int64_t i = 0; i < std::ssize(cells); ++i) values[i] = reader.from_text(cells[i], i);
  } else {
    visit_dtype(column.numbers().dtype(), [&]<typename From>(From) {
      const auto cells = column.numbers().values<From>();
      for (int64_t i = 0; i < std::ssize(cells); ++i) values[i] = reader.from_number(cells[i], i);
    });
  }
  return result;
}

template <typename T>
std::string_view decimal_id(T value, std::span<char> buffer, const Field& field, int64_t index) {
  if constexpr (std::is_floating_point_v<T>) {
    // pandas turns an integer column into floats as soon as a value is missing.
    if (std::isnan(value)) return "";
    constexpr T kExact = uint64_t{1} << std::numeric_limits<T>::digits;
    if (value != std::floor(value) || std::abs(value) >= kExact) {
      field.fail(index, fmt::format("the {} value {} is not an exact id; save ids as integers or "
                                    "text",
                                    dtype_of<T>(), value));
    }
    return decimal_id(static_cast<int64_t>(value), buffer, field, index);
  } else {
    return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), +value).ptr};
  }
}

}  // namespace

void Field::fail(int64_t index, std::string_view cause) const {
  const int64_t cells = column.width();
  const std::string element = cells > 1 ? fmt::format("[{}]", index % cells) : "";
  throw RowError(index / cells, fmt::format("column '{}'{}: {}", name, element, cause));
}

std::vector<Field> find_fields(const std::vector<std::string>& names, const Columns& columns,
                               std::optional<int64_t> list_length) {
  std::vector<Field> fields;
  fields.reserve(names.size());
  int64_t offset = 0;
  for (const std::string& name : names) {
    const auto found = columns.find(name);
    if (found == columns.end()) throw InputError("there is no column '{}'", name);
    const Column& column = found->second;
    const auto& [other_name, other] = *columns.begin();
    if (column.rows() != other.rows()) {
      throw InputError("column '{}' has {} rows, but '{}' has {}", name, column.rows(), other_name,
                       other.rows());
    }
    if (list_length && column.width() != 1) {
      throw InputError("`split` needs one text a row, but column '{}' has {} values a row", name,
                       column.width());
    }
    fields.push_back({name, column, offset, list_length.value_or(column.width())});
    offset += fields.back().width;
  }
  return fields;
}

Shape filled_shape(const Feature& feature, int64_t width) {
  Shape shape = feature.input.shape;
  Shape known = shape;
  const size_t symbolic = std::erase(known, -1);
  const int64_t count = element_count(known);
  if (symbolic == 1 && count > 0 && width % count == 0) {
    *std::ranges::find(shape, -1) = width / count;
  } else if (symbolic > 0 || count != width) {
    const FeatureSpec& spec = feature.spec;
    const std::string source = spec.columns.size() == 1
                                   ? fmt::format("column '{}'", spec.columns[0])
                                   : fmt::format("its {} columns", spec.columns.size());
    throw InputError("input '{}' has shape {}, which {} {} a row from {}{} cannot fill",
                     feature.input.name, with_batch(shape), width, width == 1 ? "value" : "values",
                     source, spec.length ? fmt::format(" x length {}", *spec.length) : "");
  }
  return shape;
}

Shape filled_shape(const Feature& feature, const std::vector<Field>& fields) {
  const Shape& wanted = feature.input.shape;
  if (fields.size() > 1 || feature.spec.split) {
    if (feature.spec.split && wanted == Shape{-1, -1}) {
      return {std::ssize(fields), *feature.spec.length};
    }
    return filled_shape(feature, total_width(fields));
  }
  const std::span<const int64_t> given = fields[0].column.row_shape();
  if (std::ranges::equal(wanted, given, [](int64_t a, int64_t b) { return a == -1 || a == b; })) {
    return {given.begin(), given.end()};
  }
  Shape shape = filled_shape(feature, total_width(fields));
  // Channels-last images have as many values as channels-first ones, in another order.
  const Shape from = without_ones(given);
  const Shape to = without_ones(shape);
  if (from.size() > 1 && to.size() > 1 && from != to) {
    throw InputError(
        "input '{}' has shape {}, but rows of '{}' have shape {}; transpose or "
        "reshape the array",
        feature.input.name, with_batch(wanted), fields[0].name, to_string(given));
  }
  return shape;
}

FieldValues<double> read_numbers(const Feature& feature, const Field& field) {
  return read_values<double>(feature, field);
}

FieldValues<int64_t> read_integers(const Feature& feature, const Field& field) {
  return read_values<int64_t>(feature, field);
}

void for_each_id(const FeatureSpec& spec, const Field& field,
                 const std::function<void(int64_t, int64_t, std::string_view)>& visit) {
  const Column& column = field.column;
  const auto each_cell = [&](auto&& text_of) {
    for (int64_t row = 0, index = 0; row < column.rows(); ++row) {
      for (int64_t i = 0; i < column.width(); ++i, ++index) {
        const std::string_view id = text_of(index);
        if (!spec.split || !id.empty()) visit(row, i, id);
      }
    }
  };
  if (!column.is_text()) {
    char buffer[24];
    visit_dtype(column.numbers().dtype(), [&]<typename T>(T) {
      const auto cells = column.numbers().values<T>();
      each_cell([&](int64_t index) { return decimal_id(cells[index], buffer, field, index); });
    });
  } else if (!spec.split) {
    each_cell([cells = column.text()](int64_t index) { return cells[index]; });
  } else {
    std::vector<std::string_view> items;
    for (int64_t row = 0; row < column.rows(); ++row) {
      split_list(column.text()[row], *spec.split, field.width, items);
      for (int64_t i = 0; i < std::ssize(items); ++i) visit(row, i, items[i]);
    }
  }
}

}  // namespace shoal
