#include "worker/features/crosses.h"

#include <algorithm>
#include <cmath>

#include "worker/features/field.h"
#include "worker/features/text.h"

namespace shoal {
namespace {

constexpr char kPartSeparator = '\x1F';

void append_buckets(const Field& field, const std::vector<double>& boundaries,
                    std::vector<std::string>& ids) {
  const Column& column = field.column;
  const Tensor numbers = column.is_text() ? Tensor() : column.numbers().cast(DType::kFloat64);
  for (int64_t row = 0; row < column.rows(); ++row) {
    const std::optional<double> number =
        column.is_text() ? parse_number(column.text()[row]) : numbers.values<double>()[row];
    if (!number) field.fail(row, in_quotes(column.cell_text(row)) + " is not a number");
    if (std::isnan(*number)) continue;
    ids[row] += std::to_string(std::ranges::upper_bound(boundaries, *number) - boundaries.begin());
  }
}

Column crossed_column(const Cross& cross, const Columns& columns) {
  std::vector<std::string> ids;
  for (const CrossPart& part : cross) {
    if (const auto found = columns.find(part.column);
        found != columns.end() && found->second.is_list()) {
      throw InputError("a cross needs one value a row, but column '{}' has lists", part.column);
    }
    const std::vector<std::string> name = {part.column};
    const Field field = find_fields(name, columns)[0];
    if (field.width != 1) {
      throw InputError("a cross needs one value a row, but column '{}' has more", part.column);
    }
    for (std::string& id : ids) id += kPartSeparator;
    ids.resize(field.column.rows());
    if (part.boundaries) {
      append_buckets(field, *part.boundaries, ids);
    } else {
      for_each_id(field, [&](int64_t row, int64_t, std::string_view id) { ids[row] += id; });
    }
  }
  return Column::of_text(std::move(ids));
}

}  // namespace

std::string name_of(const Cross& cross) {
  std::string name;
  for (const CrossPart& part : cross) name += (&part == cross.data() ? "" : "*") + part.column;
  return name;
}

Columns with_crosses(const std::vector<Cross>& crosses, Columns columns) {
  for (const Cross& cross : crosses) {
    columns.insert_or_assign(name_of(cross), crossed_column(cross, columns));
  }
  return columns;
}

}  // namespace shoal
