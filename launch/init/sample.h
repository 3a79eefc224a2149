#pragma once

#include <functional>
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
  std::vector<std::string> number_columns;  // A word in one of them makes its row a bad one.
};

struct SampledColumn {
  // In the cells of a file's own lists.
  static constexpr std::string_view kItemSeparator = "\x1f";

  std::string name;
  Shape row_shape;       // Empty for one value a row.
  bool is_text = false;  // Of an array: it has words other than "true" and "false".
  bool is_list = false;
  bool is_ignored = false;
  std::vector<std::string> cells;  // Of one value a row: that of each sampled row.
  NumberSummary numbers;           // Of an array of numbers.

  int64_t width() const { return element_count(row_shape); }
};

// The file and line of a row, which is counted from 0 over all the files, bad rows included. It
// reads that file again, and so is only for messages.
using DescribeRow = std::function<std::string(int64_t row)>;

// The number farthest from 0 in one column of labels.
struct LargestLabel {
  std::string column;
  double value = 0;
  int64_t row = 0;
  double next_size = 0;  // The second farthest's distance.
  double sum = 0;        // Of all, as is the count.
  int64_t count = 0;

  void add(double label, int64_t label_row) {
    sum += label;
    ++count;
    next_size = std::max(next_size, std::min(std::abs(label), std::abs(value)));
    if (std::abs(label) <= std::abs(value)) return;
    value = label;
    row = label_row;
  }
};

// The labels of all rows, so that no class is missed.
struct LabelTally {
  static constexpr size_t kMaxDistinct = 10'000;

  std::vector<std::string> columns;  // As the file spells them.
  int64_t width = 0;                 // Labels in a row.
  // The first kMaxDistinct, without the missing ones.
  std::map<std::string, int64_t, std::less<>> counts;
  std::map<std::string, int64_t> first_rows;  // Of the same.
  std::vector<LargestLabel> largest;          // For each column.
  std::vector<LargestLabel> largest_by_file;  // For each column of each file.
  DescribeRow describe_row;
  NumberSummary numbers;
  int64_t words = 0;
  std::string first_word;
  int64_t rows_with_gaps = 0;
  std::string first_gap;  // Its file and line.
};

struct Sample {
  int64_t rows = 0;
  int64_t sampled_rows = 0;
  std::vector<int64_t> row_numbers;  // Of the sampled rows, for `describe_row`.
  DescribeRow describe_row;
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
