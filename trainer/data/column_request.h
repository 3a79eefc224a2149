#pragma once

#include <string>
#include <vector>

#include "common/file.h"

namespace shoal::data {

// The columns to read from each file.
struct ColumnRequest {
  struct Wanted {
    std::string name;
    std::string purpose;  // Such as "input 'ids'", for the message when it is absent.
  };
  std::vector<Wanted> columns;              // Each once.
  std::vector<std::string> names;           // Stand in for a header, unless empty.
  std::vector<std::string> optional_names;  // A file with no header may lack all of these.
  // In place of `columns`: all that the file has, in its order.
  bool every_column = false;

  void add(const std::string& name, const std::string& purpose);
  // `columns`, or with `every_column` those of `present`.
  std::vector<Wanted> wanted_among(const std::vector<std::string>& present) const;
  // Throws InputError unless the column is among `present` exactly once.
  static size_t find(const Wanted& column, const std::vector<std::string>& present,
                     const Path& path, std::string_view hint = {});
};

}  // namespace shoal::data
