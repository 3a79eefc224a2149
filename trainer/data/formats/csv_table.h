#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/column_request.h"

namespace shoal::data {

// The table in a text file, as its first records show it. Places are offsets into that text.
struct CsvTable {
  using Row = std::vector<std::string>;

  char delimiter = ',';
  Row header;  // Empty if there is none.
  size_t header_start = 0;
  size_t rows_start = 0;
  bool has_title = false;  // Above the header.
  size_t field_count = 0;  // That most rows have. 0 if the text has no whole record.
  std::vector<Row> rows;   // Some that have so many.

  // How many fields at the end are empty in most of `rows`.
  size_t empty_fields() const;
};

// `text` is the start of the file at `path`, or if `is_whole` all of it. The request's columns or
// names tell the header and the delimiter if they can, and otherwise the rows' shape does. Whether
// the table has those columns is for the caller to check.
CsvTable find_table(const Path& path, std::string_view text, bool is_whole,
                    const ColumnRequest& request);

// The request's names for a file with no header and so many fields, perhaps not as many.
std::vector<std::string> names_for(const ColumnRequest& request, size_t field_count);

}  // namespace shoal::data
