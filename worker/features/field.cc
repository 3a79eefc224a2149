#include "worker/features/field.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "worker/features/lists.h"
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

  T read(std::string_view text, int64_t index) const {
    if constexpr (std::is_integral_v<T>) {
      if (const auto integer = parse_integer(text)) return read(*integer, index);
    }
    if (const auto number = parse_number(text)) return from_double(*number, index);
    if (const auto truth = parse_boolean(text)) return from_double(*truth ? 1 : 0, index);
    field_.fail(index, in_quotes(text) + " is not a number");
  }

  template <typename From>
  T read(From value, int64_t index) const {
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

// Calls `use` with the cells of a column that has no lists, as a span of their own type.
template <typename Use>
void visit_cells(const Column& column, const Use& use) {
  if (column.is_text()) {
    use(column.text());
    return;
  }
  visit_dtype(column.numbers().dtype(), [&]<typename T>(T) { use(column.numbers().values<T>()); });
}

template <typename T>
FieldValues<T> read_values(const Feature& feature, const Field& field) {
  const Column& column = field.column;
  const CellReader<T> reader(feature, field);
  FieldValues<T> result{std::vector<T>(column.rows() * field.width)};
  std::vector<T>& values = result.values;
  if (!column.is_list()) {
    visit_cells(column, [&](auto cells) {
      for (int64_t i = 0; i < std::ssize(cells); ++i) values[i] = reader.read(cells[i], i);
    });
    return result;
  }
  const auto starts = column.list_starts();
  result.used.resize(column.rows());
  visit_cells(column.items(), [&](auto items) {
    for (int64_t row = 0; row < column.rows(); ++row) {
      const int64_t count = std::min(starts[row + 1] - starts[row], field.width);
      result.used[row] = count;
      for (int64_t i = 0; i < count; ++i) {
        values[row * field.width + i] = reader.read(items[starts[row + 1] - count + i], row);
      }
    }
  });
  return result;
}

std::string_view id_text(std::string_view text, std::span<char>, const Field&, int64_t) {
  return text;
}

template <typename T>
std::string_view id_text(T value, std::span<char> buffer, const Field& field, int64_t index) {
  if constexpr (std::is_floating_point_v<T>) {
    // pandas turns an integer column into floats as soon as a value is missing.
    if (std::isnan(value)) return "";
    constexpr T kExact = uint64_t{1} << std::numeric_limits<T>::digits;
    if (value != std::floor(value) || std::abs(value) >= kExact) {
      field.fail(index, fmt::format("the {} value {} is not an exact id; save ids as integers or "
                                    "text",
                                    dtype_of<T>(), value));
    }
    return id_text(static_cast<int64_t>(value), buffer, field, index);
  } else {
    return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), +value).ptr};
  }
}

bool is_missing_id(std::string_view text) { return text.empty(); }
bool is_missing_id(std::integral auto) { return false; }
bool is_missing_id(std::floating_point auto value) { return std::isnan(value); }

// The columns as they are, not yet given their places.
std::vector<Field> raw_fields(const std::vector<std::string>& names, const Columns& columns) {
  std::vector<Field> fields;
  fields.reserve(names.size());
  for (const std::string& name : names) {
    const auto found = columns.find(name);
    if (found == columns.end()) throw InputError("there is no column '{}'", name);
    const Column& column = found->second;
    const auto& [other_name, other] = *columns.begin();
    if (column.rows() != other.rows()) {
      throw InputError("column '{}' has {} rows, but '{}' has {}", name, column.rows(), other_name,
                       other.rows());
    }
    fields.push_back({name, column, 0, column.width()});
  }
  return fields;
}

std::vector<Field> side_by_side(std::vector<Field> fields) {
  for (size_t i = 1; i < fields.size(); ++i) {
    fields[i].offset = fields[i - 1].offset + fields[i - 1].width;
  }
  return fields;
}

bool is_ids(const FeatureSpec& spec) {
  return spec.transform == Transform::kHash || spec.transform == Transform::kVocabulary;
}

// Without `length`, ids are padded, but a vector of measurements must be whole.
bool pads_lists(const Feature& feature) {
  const DType dtype = feature.input.dtype;
  return is_ids(feature.spec) ||
         (feature.spec.transform == Transform::kNone && !is_floating(dtype) && !is_half(dtype));
}

// What the other columns leave of the input, if the model fixes its size.
std::optional<int64_t> room_for_lists(const Feature& feature, const std::vector<Field>& fields) {
  if (std::ranges::count(feature.input.shape, -1) > 0) return std::nullopt;
  int64_t room = element_count(feature.input.shape);
  for (const Field& field : fields) room -= field.column.is_list() ? 0 : field.width;
  return std::max<int64_t>(room, 1);
}

// Gives the columns of lists their widths, for a feature without `length`.
void size_lists(const Feature& feature, std::vector<Field>& fields) {
  const auto lists =
      std::ranges::count_if(fields, [](const Field& field) { return field.column.is_list(); });
  if (lists == 0) return;
  const std::optional<int64_t> room = room_for_lists(feature, fields);
  for (Field& field : fields) {
    if (!field.column.is_list()) continue;
    if (const Column::Sparsity* const sparsity = field.column.sparsity()) {
      if (!room || lists > 1) {
        throw InputError(
            "column '{}' is as wide as input '{}' has room for, but the model leaves "
            "that open",
            field.name, feature.input.name);
      }
      field.width = *room;
      field.column = as_dense(field.name, field.column, field.width,
                              feature.spec.first_index.value_or(sparsity->first_index));
    } else if (pads_lists(feature)) {
      if (!room) {
        throw InputError(
            "data.inputs.{}: the lists of column '{}' need `length`, as the model "
            "does not fix it",
            feature.input.name, field.name);
      }
      field.width = std::max<int64_t>(*room / lists, 1);
    } else {
      field.width = room && lists == 1 ? *room : commonest_length(field.column);
      field.column = as_vectors(
          field.name, field.column, field.width,
          "; to cut and pad lists, train with `length` in data.inputs." + feature.input.name);
    }
  }
}

}  // namespace

void Field::fail(int64_t index, std::string_view cause) const {
  const int64_t cells = column.width();
  const std::string element = cells > 1 ? fmt::format("[{}]", index % cells) : "";
  throw RowError(index / cells, fmt::format("column '{}'{}: {}", name, element, cause));
}

std::vector<Field> find_fields(const std::vector<std::string>& names, const Columns& columns) {
  std::vector<Field> fields = raw_fields(names, columns);
  for (Field& field : fields) {
    if (!field.column.is_list()) continue;
    field.width = commonest_length(field.column);
    field.column = as_vectors(field.name, field.column, field.width);
  }
  return side_by_side(std::move(fields));
}

std::vector<Field> find_fields(const Feature& feature, const Columns& columns) {
  const FeatureSpec& spec = feature.spec;
  std::vector<Field> fields = raw_fields(spec.columns, columns);
  if (!spec.length) {
    size_lists(feature, fields);
    return side_by_side(std::move(fields));
  }
  for (Field& field : fields) {
    field.width = *spec.length;
    field.column = as_lists(field.name, field.column, spec.split, field.width,
                            is_ids(spec) ? Items::kIds : Items::kNumbers);
  }
  return side_by_side(std::move(fields));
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
  if (fields.size() > 1 || fields[0].column.is_list()) {
    if (feature.spec.length && wanted == Shape{-1, -1}) {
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

void for_each_id(const Field& field,
                 const std::function<void(int64_t, int64_t, std::string_view)>& visit) {
  const Column& column = field.column;
  char buffer[24];
  if (!column.is_list()) {
    visit_cells(column, [&](auto cells) {
      for (int64_t row = 0, index = 0; row < column.rows(); ++row) {
        for (int64_t i = 0; i < field.width; ++i, ++index) {
          visit(row, i, id_text(cells[index], buffer, field, index));
        }
      }
    });
    return;
  }
  const auto starts = column.list_starts();
  visit_cells(column.items(), [&](auto items) {
    for (int64_t row = 0; row < column.rows(); ++row) {
      int64_t at = starts[row + 1];
      for (int64_t kept = 0; at > starts[row] && kept < field.width; --at) {
        kept += is_missing_id(items[at - 1]) ? 0 : 1;
      }
      for (int64_t place = 0; at < starts[row + 1]; ++at) {
        if (is_missing_id(items[at])) continue;
        visit(row, place, id_text(items[at], buffer, field, row));
        ++place;
      }
    }
  });
}

}  // namespace shoal
