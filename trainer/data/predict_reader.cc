#include "trainer/data/predict_reader.h"

#include <algorithm>
#include <mutex>

#include "trainer/data/files.h"
#include "trainer/data/id_watch.h"
#include "trainer/data/recipe_columns.h"

namespace shoal {
namespace {

constexpr uint64_t kMaxBatchBytes = 64 << 20;

std::vector<std::string> rows_as_text(const Column& column) {
  std::vector<std::string> rows(column.rows());
  for (int64_t i = 0; i < column.rows() * column.width(); ++i) {
    std::string& row = rows[i / column.width()];
    if (i % column.width() > 0) row += ' ';
    row += column.cell_text(i);
  }
  return rows;
}

}  // namespace

struct RawRows {
  Columns decode(const data::Layout& part, data::Spaces spaces) const {
    return data::format_of(layout).decode(part, data::all_rows(chunk), spaces);
  }

  Path file;
  data::Layout layout;
  std::string bytes;
  data::Chunk chunk;  // Over those.
  bool starts_file = false;
};

class PredictReader::Impl {
 public:
  Impl(const std::vector<Path>& patterns, Recipe recipe, std::vector<std::string> keep, Log log)
      : log_(std::move(log)),
        files_(data::list_files(patterns)),
        recipe_(std::move(recipe)),
        keep_(std::move(keep)),
        request_(data::input_columns(recipe_)) {
    request_.log = log_;
    request_.optional_names = recipe_.label_columns();
    for (const std::string& column : keep_) request_.add(column, "--keep");
    if (request_.columns.empty()) throw InputError("the outputs need no column of the data");
  }

  std::shared_ptr<const RawRows> read(int64_t max_rows) {
    for (; file_ < files_.size(); scanner_.reset(), ++file_) {
      const Path& file = files_[file_];
      const bool starts_file = !scanner_;
      if (starts_file) scanner_ = data::format_of(file).scan(file, request_, nullptr);
      const data::Chunk& chunk = scanner_->next(std::max<int64_t>(max_rows, 1), kMaxBatchBytes);
      if (chunk.rows == 0) continue;
      auto rows =
          std::make_shared<RawRows>(file, scanner_->layout(), std::string(chunk.bytes), chunk);
      rows->chunk.bytes = rows->bytes;
      rows->starts_file = starts_file;
      return rows;
    }
    return nullptr;
  }

  PredictBatch decode(const RawRows& rows) const {
    PredictBatch batch{.rows = rows.chunk.rows};
    data::with_place(
        rows.file, [&](int64_t row) { return describe_row(rows, row); },
        [&] {
          const Columns columns = rows.decode(rows.layout, data::Spaces::kTrim);
          batch.inputs = recipe_.apply(columns);
          if (!rows.starts_file) return;
          const std::lock_guard lock(warning_);
          id_watch_.observe(recipe_, columns, rows.file, log_);
        });
    if (!keep_.empty()) batch.kept = read_kept(rows);
    return batch;
  }

  const Recipe& recipe() const { return recipe_; }

 private:
  std::vector<std::vector<std::string>> read_kept(const RawRows& rows) const {
    data::Layout layout = rows.layout;
    std::erase_if(layout.columns,
                  [&](const auto& column) { return std::ranges::count(keep_, column.name) == 0; });
    const Columns columns = rows.decode(layout, data::Spaces::kKeep);
    std::vector<std::vector<std::string>> kept;
    kept.reserve(keep_.size());
    for (const std::string& name : keep_) kept.push_back(rows_as_text(columns.at(name)));
    return kept;
  }

  Log log_;
  mutable std::mutex warning_;
  mutable data::IdWatch id_watch_;
  std::vector<Path> files_;
  Recipe recipe_;
  std::vector<std::string> keep_;
  data::ColumnRequest request_;
  size_t file_ = 0;
  std::unique_ptr<data::Scanner> scanner_;
};

PredictReader::PredictReader(const std::vector<Path>& patterns, Recipe recipe,
                             std::vector<std::string> keep, Log log)
    : impl_(std::make_unique<Impl>(patterns, std::move(recipe), std::move(keep), std::move(log))) {}

PredictReader::~PredictReader() = default;

std::shared_ptr<const RawRows> PredictReader::read(int64_t max_rows) {
  return impl_->read(max_rows);
}

PredictBatch PredictReader::decode(const RawRows& rows) const { return impl_->decode(rows); }

std::string PredictReader::describe_row(const RawRows& rows, int64_t row) {
  return data::format_of(rows.layout).describe(rows.file, {&rows.chunk, row});
}

std::string PredictReader::describe_element(const RawRows& rows, std::string_view input,
                                            int64_t element) const {
  return data::describe_element(impl_->recipe().feature(input), rows.layout, element);
}

}  // namespace shoal
