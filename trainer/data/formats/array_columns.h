#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/npz/archive.h"
#include "trainer/data/column_request.h"

namespace shoal::data {

// The arrays that hold a file's wanted columns. They are equally long.
struct ArrayColumns {
  struct Pick {
    std::string name;
    size_t array = 0;
    std::optional<int64_t> element;  // Of each row, for one column of a table.
  };
  std::optional<NpzArchive> archive;  // Outlives its arrays.
  std::vector<ArrayReader> arrays;
  std::vector<Pick> picks;
};

// These throw InputError, naming the file.
ArrayColumns open_npz_columns(const Path& path, const ColumnRequest& request);
// An npy or IDX file, with the labels that lie beside it.
ArrayColumns open_array_columns(const Path& path, const ColumnRequest& request);

}  // namespace shoal::data
