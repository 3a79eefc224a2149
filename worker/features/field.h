#pragma once

#include <functional>
#include <string>
#include <vector>

#include "worker/features/column.h"
#include "worker/features/recipe.h"

namespace shoal {

// One column's share of a model input or of the labels. It refers to the name.
struct Field {
  const std::string& name;
  Column column;   // Of lists only if they are to be cut or padded to `width`.
  int64_t offset;  // Of its first value in a row of the result.
  int64_t width;   // Values in a row: the list length, or else the column's width.

  // The index in the column of the cell that gives a value.
  int64_t cell_at(int64_t row, int64_t place) const {
    return column.is_list() ? row : row * width + place;
  }
  // Throws RowError for the cell at `index` of the column.
  [[noreturn]] void fail(int64_t index, std::string_view cause) const;
};

// The named columns side by side, with lists as vectors. Throws InputError for one that is absent
// or of another length, and RowError for a list of another size than the rest.
std::vector<Field> find_fields(const std::vector<std::string>& names, const Columns& columns);
// The same for a feature's columns, in the form that its options and its input ask for.
std::vector<Field> find_fields(const Feature& feature, const Columns& columns);

inline int64_t total_width(const std::vector<Field>& fields) {
  return fields.back().offset + fields.back().width;
}

// The shape of one row of the feature's input. Throws InputError unless the fields fill it.
Shape filled_shape(const Feature& feature, const std::vector<Field>& fields);

// The same from the width alone, with at most one symbolic dimension.
Shape filled_shape(const Feature& feature, int64_t width);

// A field's values, [rows, width], after `missing` and `clip`.
template <typename T>
struct FieldValues {
  std::vector<T> values;      // Padding is 0.
  std::vector<int64_t> used;  // For lists, the items in each row.

  int64_t count(const Field& field, int64_t row) const {
    return used.empty() ? field.width : used[row];
  }
};

// NaN remains only where standardize is to put the mean. These two throw RowError.
FieldValues<double> read_numbers(const Feature& feature, const Field& field);
// For an integer input; exact where a double is not.
FieldValues<int64_t> read_integers(const Feature& feature, const Field& field);

// Calls `visit(row, place, id)` for each id of the field, as text. Throws RowError for a
// floating-point value that is not exactly an integer.
void for_each_id(const Field& field,
                 const std::function<void(int64_t, int64_t, std::string_view)>& visit);

}  // namespace shoal
