#pragma once

#include <cstdint>
#include <string>

namespace shoal::data {

// What the start of a CSV or TSV file says about its rows. The defaults suit the other formats, and
// caches that lack these.
struct CsvLayout {
  // If not, the columns are ColumnRequest::names, or without those `column1`, `column2`...
  bool has_header = true;
  // The last so many fields of a row come from trailing delimiters, and must be empty.
  int32_t empty_fields = 0;
  // For each field, one of the marks of csv_numbers.h.
  std::string decimal_marks;
  bool requires_utf8 = false;

  bool operator==(const CsvLayout&) const = default;
};

}  // namespace shoal::data
