#include "trainer/data/dataset.h"

#include "trainer/data/data_index.h"
#include "trainer/data/recipe_columns.h"
#include "trainer/data/row_loader.h"

namespace shoal {
namespace {

DataIndex load_prepared(const Path& cache) {
  std::optional<DataIndex> index = DataIndex::load(cache);
  if (!index) {
    throw InputError("{} holds no prepared data that this Shoal can read", cache.string());
  }
  return std::move(*index);
}

}  // namespace

void replace_recipe(const Path& cache, const Recipe& recipe) {
  DataIndex index = load_prepared(cache);
  index.recipe = recipe;
  index.save();
}

Dataset Dataset::open(const Path& cache) {
  return Dataset(std::make_shared<const DataIndex>(load_prepared(cache)));
}

const Recipe& Dataset::recipe() const { return index_->recipe; }
int64_t Dataset::train_rows() const { return index_->train_rows; }
std::vector<std::pair<Path, uint64_t>> Dataset::train_files() const {
  std::vector<std::pair<Path, uint64_t>> files;
  for (const DataIndex::DataFile& file : index_->files) {
    if (!file.eval) files.emplace_back(file.path, file.stamp.size);
  }
  return files;
}
int64_t Dataset::eval_rows() const { return index_->eval_rows; }
int64_t Dataset::bad_rows() const { return index_->bad_rows(); }
const std::string& Dataset::fingerprint() const { return index_->fingerprint; }

std::string Dataset::describe_row(int64_t row_number) const {
  data::RowLoader loader(*index_);
  const data::LoadedRow row = loader.load({&row_number, 1})[0];
  return data::format_of(index_->layouts[row.layout])
      .describe(index_->files[index_->file_of(row_number)].path, row.ref);
}

std::string Dataset::describe_element(std::string_view input, int64_t element) const {
  return data::describe_element(recipe().feature(input), index_->layouts[0], element);
}

}  // namespace shoal
