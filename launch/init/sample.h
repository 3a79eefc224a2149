#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "common/shape.h"
#include "launch/init/number_summary.h"

namespace shoal::init {

// The files to look at, and how to read them.
struct DataSource {
  std::vector<Path> patterns;        // Files, globs or folders.
  std::vector<std::string> names;    // As data.names, with the ranges expanded.
  std::string label;                 // As data.label.
  std::vector<std::string> ignored;  // Columns that are listed, but not read. May be ranges.
  int64_t max_bad_rows = 0;          // That cannot be split into columns, to pass over.
  bool may_lack_ignored = false;
};

struct SampledColumn {
  // In the cells of a file's own lists.
  static constexpr std::string_view kItemSeparator = "\x1f";

  std::string name;
  Shape row_shape;  // Empty for one value a row.
  bool is_text = false;
  bool is_list = false;
  bool is_ignored = false;
  std::vector<std::string> cells;  // Of one value a row: that of each sampled row.
  NumberSummary numbers;           // Of an array of numbers.

  int64_t width() const { return element_count(row_shape); }
};

// The labels of all rows, so that no class is missed.
struct LabelTally {
  static constexpr size_t kMaxDistinct = 10'000;

  std::vector<std::string> columns;  // As the file spells them.
  int64_t width = 0;                 // Labels in a row.
  // The first kMaxDistinct, without the missing ones.
  std::map<std::string, int64_t, std::less<>> counts;
  NumberSummary numbers;
  int64_t words = 0;
  std::string first_word;
  int64_t rows_with_gaps = 0;
  std::string first_gap;  // Its file and line.
};

struct Sample {
  int64_t rows = 0;
  int64_t sampled_rows = 0;
  bool is_libsvm = false;
  // Of files with no header: the names that their columns were given.
  std::vector<std::string> assumed_names;
  std::vector<SampledColumn>
      columns;  // In the first file's order, but ignored ones last. No label.
  LabelTally labels;
};

// Passes over the files once, and keeps a bounded number of rows, for which all have the same
// chance. Throws InputError for files that cannot be read, lack a column or have no rows.
Sample sample_data(const DataSource& source, const Log& log);

}  // namespace shoal::init
