#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/log.h"
#include "trainer/data/batch.h"
#include "trainer/data/data_config.h"
#include "worker/features/recipe.h"

namespace shoal {

struct DataRequest {
  DataConfig config;
  std::vector<ModelInput> inputs;
  std::vector<LabelSpec> labels;
  uint64_t seed = 0;
  // In place of the inputs and labels, for more data of a job. There may then be no rows.
  std::optional<Recipe> fitted;
};

// What to do with a cache that was made from other data or settings. kRefuse throws an InputError
// that names the change, and leaves the cache as it is. kKeep does that for other settings, but
// does not look at the files.
enum class IfChanged { kRebuild, kRefuse, kKeep };

// The pre-pass: checks every row, indexes the files and fits the recipe to the training rows. The
// result goes in the folder `cache`, which belongs to it alone; a cache that is still right is
// reused, even after the files were touched or moved. Throws InputError or IoError.
void prepare_dataset(const DataRequest& request, const Path& cache, IfChanged if_changed,
                     const Log& log);

// Puts a recipe that was fitted elsewhere, for the same inputs and columns, in a prepared cache.
void replace_recipe(const Path& cache, const Recipe& recipe);

struct DataIndex;

// Prepared data. Immutable and cheap to copy; any thread may use it.
class Dataset {
 public:
  // Reads only the cache's summary. Throws InputError if prepare_dataset has not finished there.
  static Dataset open(const Path& cache);

  const Recipe& recipe() const;
  int64_t train_rows() const;  // At least 1, unless the recipe was fitted elsewhere.
  // Each with its size.
  std::vector<std::pair<Path, uint64_t>> train_files() const;
  int64_t eval_rows() const;  // 0 with neither `eval` nor `holdout`.
  int64_t bad_rows() const;   // Left out under data.max_bad_rows; in neither count above.
  // Of the files' content, the settings and the seed, but not of paths or times.
  const std::string& fingerprint() const;

  // "FILE line N", or "FILE row N" for arrays. It may read the file up to there: for messages.
  std::string describe_row(int64_t row_number) const;
  // Such as "column 'user'" or "column 'ids'[3]", for an offset into one row of `input`.
  std::string describe_element(std::string_view input, int64_t element) const;

 private:
  friend class BatchReader;
  explicit Dataset(std::shared_ptr<const DataIndex> index) : index_(std::move(index)) {}

  std::shared_ptr<const DataIndex> index_;
};

// Reads batches on the calling thread, and starts no other. One thread at a time may use it. Any
// range may be asked for, also an empty one; increasing ranges are the fast ones. Both calls throw
// InputError if a file has changed since the pre-pass.
class BatchReader {
 public:
  explicit BatchReader(const Dataset& dataset);
  BatchReader(BatchReader&&) noexcept;
  BatchReader& operator=(BatchReader&&) noexcept;
  ~BatchReader();

  // Places [begin, end) of the epoch's order, which depends on the data, seed and epoch alone.
  Batch read_train(int64_t epoch, int64_t begin, int64_t end);
  // Places [begin, end) of the eval rows, in file order.
  Batch read_eval(int64_t begin, int64_t end);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal
