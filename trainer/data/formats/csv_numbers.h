#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "trainer/data/formats/csv_table.h"

namespace shoal::data {

// Numbers as spreadsheets write them: 12,5 and 1.234,5 and 1,234.5. Those can be read one way only.
// 1,234 and 1.234 cannot, and are taken for decimals only in a column that has that decimal mark,
// which is '.', ',' or one of these.
inline constexpr char kNotNumbers = ' ';
inline constexpr char kUnknownMark = '?';

// A mark for each field of the table's rows, given how each is used.
std::string find_decimal_marks(const CsvTable& table, std::span<const ColumnRequest::Use> uses);

// Rewrites such a number with a decimal point and no separators, which is never longer, and leaves
// other text alone. Returns the new size, or nothing if the number could be read in two ways.
std::optional<size_t> rewrite_number(std::span<char> cell, char decimal_mark);

// Why `rewrite_number` gave nothing, and what to do about it.
std::string explain_ambiguous_number(std::string_view cell);

}  // namespace shoal::data
