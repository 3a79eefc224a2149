#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "worker/features/recipe.h"

namespace shoal {

struct PredictBatch {
  int64_t rows = 0;
  NamedTensors inputs;
  // kept[c][row] is the original text of the c-th kept column, without its quotes. A row of a wide
  // array is its values with spaces between.
  std::vector<std::vector<std::string>> kept;
};

// Reads raw rows once, in order, with no pre-pass, cache or labels. One thread at a time may use
// it. Every call throws InputError for bad data.
class PredictReader {
 public:
  // `patterns` are files, globs or folders.
  PredictReader(const std::vector<Path>& patterns, Recipe recipe,
                std::vector<std::string> keep = {}, Log log = Log::to_stderr());
  ~PredictReader();

  // From 1 to `max_rows` rows of one file, or nothing after the last. Files that have a header but
  // no rows are not an error.
  std::optional<PredictBatch> next(int64_t max_rows);

  // As in Dataset, but `row` counts within the latest batch.
  std::string describe_row(int64_t row) const;
  std::string describe_element(std::string_view input, int64_t element) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal
