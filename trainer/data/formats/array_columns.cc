#include "trainer/data/formats/array_columns.h"

#include <algorithm>

#include "common/error.h"
#include "trainer/data/format.h"
#include "trainer/data/formats/array_files.h"

namespace shoal::data {
namespace {

using WantedColumn = ColumnRequest::Wanted;

constexpr int64_t kMaxArrayRowBytes = 1 << 30;

void add_array(ArrayColumns& columns, ArrayReader array) {
  const ArrayHeader& header = array.header();
  if (header.shape.empty())
    throw InputError("{}: it is a single value, not one a row", array.place());
  if (header.row_bytes() > kMaxArrayRowBytes) {
    throw InputError("{}: a row is over 1 GiB long", array.place());
  }
  columns.arrays.push_back(std::move(array));
}

// The names of a table's columns, or none if the job takes the array whole.
std::vector<std::string> table_names(const Path& path, const ArrayHeader& header,
                                     const ColumnRequest& request) {
  std::vector<std::string> names = request.names;
  const auto is_named = [&](const WantedColumn& column) { return is_among(column, names); };
  if (names.empty() || (!request.every_column && std::ranges::none_of(request.columns, is_named))) {
    return {};
  }
  if (std::ssize(names) != header.row_items()) {
    for (const std::string& name : request.optional_names) std::erase(names, name);
  }
  if (std::ssize(names) != header.row_items()) {
    throw InputError("{}: a row has {} values, but data.names lists {}", path.string(),
                     header.row_items(), request.names.size());
  }
  return names;
}

bool asks_for_labels(const WantedColumn& column) {
  return std::ranges::any_of(kLabelWords, [&](auto name) { return column.accepts(name); });
}

}  // namespace

ArrayColumns open_npz_columns(const Path& path, const ColumnRequest& request) {
  ArrayColumns columns;
  const NpzArchive& archive = columns.archive.emplace(path);
  for (const WantedColumn& column : request.wanted_among(archive.names())) {
    const size_t place = ColumnRequest::find(column, archive.names(), path);
    try {
      add_array(columns, archive.open(archive.names()[place]));
    } catch (const InputError&) {
      if (request.every_column) continue;
      throw;
    }
    columns.picks.push_back({column.name, columns.arrays.size() - 1});
    const int64_t rows = columns.arrays.back().header().rows();
    if (rows != columns.arrays[0].header().rows()) {
      throw InputError("{}: array '{}' has {} rows, but '{}' has {}", path.string(), column.name,
                       rows, columns.picks[0].name, columns.arrays[0].header().rows());
    }
  }
  return columns;
}

ArrayColumns open_array_columns(const Path& path, const ColumnRequest& request) {
  ArrayColumns columns;
  add_array(columns, open_array_file(path));
  const int64_t rows = columns.arrays[0].header().rows();
  std::vector<std::string> names = table_names(path, columns.arrays[0].header(), request);
  const bool is_table = !names.empty();
  if (!is_table) names = {array_word(path)};
  const size_t own_names = names.size();
  const std::optional<Path> labels = label_array_of(path);
  if (labels) names.push_back(array_word(*labels));
  const std::string_view hint =
      "; an npy or IDX file is one array, so save labels beside it (x.npy and y.npy), list a "
      "table's columns in data.names, or save several arrays with numpy.savez";

  const std::vector<WantedColumn> wanted = request.wanted_among(names);
  // The array goes by the name of the one column that is wanted apart from the labels.
  const bool takes_any_name =
      !is_table && std::ranges::count_if(wanted, std::not_fn(asks_for_labels)) == 1;
  for (const WantedColumn& column : wanted) {
    size_t place = 0;
    if (labels && asks_for_labels(column) && !is_among(column, names)) {
      place = own_names;
    } else if (!takes_any_name || asks_for_labels(column)) {
      place = ColumnRequest::find(column, names, path, hint);
    }
    if (place < own_names) {
      columns.picks.push_back({column.name, 0});
      if (is_table) columns.picks.back().element = place;
    } else if (labels) {
      if (columns.arrays.size() == 1) add_array(columns, open_array_file(*labels));
      columns.picks.push_back({column.name, 1});
      if (columns.arrays[1].header().rows() == rows) continue;
      throw InputError("{} has {} rows, but {} has {}", labels->string(),
                       columns.arrays[1].header().rows(), path.string(), rows);
    }
  }
  return columns;
}

}  // namespace shoal::data
