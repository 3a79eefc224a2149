#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/log.h"

namespace shoal::data {

// The columns to read from each file.
struct ColumnRequest {
  // Only in a column of numbers may 12,5 stand for 12.5. kUnknown leaves it to the column's cells.
  enum class Use { kText, kNumber, kUnknown };
  struct Wanted {
    std::string name;
    std::string purpose;  // Such as "input 'ids'", for the message when it is absent.
    Use use = Use::kText;
    bool exact = false;  // Another wanted name differs from it only in letter case or spaces.

    // Whether a file's column of this name would do.
    bool accepts(std::string_view present) const;
  };
  std::vector<Wanted> columns;              // Each once.
  std::vector<std::string> names;           // Stand in for a header, unless empty.
  std::vector<std::string> optional_names;  // A file with no header may lack all of these.
  // In place of `columns`: all that have a name in the file, in its order.
  bool every_column = false;
  Log log;                                            // For lines of a file that are passed over.
  std::map<std::string, size_t> first_by_loose_name;  // Kept by `add`.

  void add(const std::string& name, const std::string& purpose, Use use = Use::kText);
  // `columns`, or with `every_column` those of `present`.
  std::vector<Wanted> wanted_among(const std::vector<std::string>& present) const;
  // The column's place in `present`: that of its very name, or else of one that differs in letter
  // case or spaces. Throws InputError if there is none, or several.
  static size_t find(const Wanted& column, const std::vector<std::string>& present,
                     const Path& path, std::string_view hint = {});
};

// Whether ColumnRequest::find would have a candidate.
bool is_among(const ColumnRequest::Wanted& column, const std::vector<std::string>& present);

// A column's name in lower case and without spaces.
std::string loose_name(std::string_view name);

}  // namespace shoal::data
