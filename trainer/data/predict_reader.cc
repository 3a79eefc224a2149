#include "trainer/data/predict_reader.h"

#include <algorithm>

#include "trainer/data/files.h"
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

class PredictReader::Impl {
 public:
  Impl(const std::vector<Path>& patterns, Recipe recipe, std::vector<std::string> keep, Log log)
      : log_(std::move(log)),
        files_(data::list_files(patterns)),
        recipe_(std::move(recipe)),
        keep_(std::move(keep)),
        request_(data::input_columns(recipe_)) {
    request_.optional_names = recipe_.label().columns;
    for (const std::string& column : keep_) request_.add(column, "--keep");
    if (request_.columns.empty()) throw InputError("the outputs need no column of the data");
  }

  std::optional<PredictBatch> next(int64_t max_rows) {
    rows_.clear();
    while (rows_.empty() && file_ < files_.size()) {
      if (!scanner_)
        scanner_ = data::format_of(files_[file_]).scan(files_[file_], request_, nullptr);
      rows_ = data::all_rows(scanner_->next(std::max<int64_t>(max_rows, 1), kMaxBatchBytes));
      if (!rows_.empty()) break;
      scanner_.reset();
      ++file_;
    }
    if (rows_.empty()) return std::nullopt;

    PredictBatch batch{.rows = std::ssize(rows_)};
    data::with_place(
        files_[file_], [&](int64_t row) { return describe_row(row); },
        [&] {
          const Columns columns = decode(scanner_->layout(), data::Spaces::kTrim);
          batch.inputs = recipe_.apply(columns);
          if (!warned_of_ids_) {
            warned_of_ids_ = data::warn_of_decimal_ids(recipe_, columns, files_[file_], log_);
          }
          if (!keep_.empty()) batch.kept = read_kept();
        });
    return batch;
  }

  std::string describe_row(int64_t row) const {
    const data::RowRef ref = rows_.at(row);
    return data::format_of(scanner_->layout()).describe(files_[file_], ref);
  }

  std::string describe_element(std::string_view input, int64_t element) const {
    return data::describe_element(recipe_.feature(input),
                                  scanner_ ? scanner_->layout() : data::Layout{}, element);
  }

 private:
  Columns decode(const data::Layout& layout, data::Spaces spaces) const {
    return data::format_of(layout).decode(layout, rows_, spaces);
  }

  std::vector<std::vector<std::string>> read_kept() const {
    data::Layout layout = scanner_->layout();
    std::erase_if(layout.columns,
                  [&](const auto& column) { return std::ranges::count(keep_, column.name) == 0; });
    const Columns columns = decode(layout, data::Spaces::kKeep);
    std::vector<std::vector<std::string>> kept;
    kept.reserve(keep_.size());
    for (const std::string& name : keep_) kept.push_back(rows_as_text(columns.at(name)));
    return kept;
  }

  Log log_;
  bool warned_of_ids_ = false;
  std::vector<Path> files_;
  Recipe recipe_;
  std::vector<std::string> keep_;
  data::ColumnRequest request_;
  size_t file_ = 0;
  std::unique_ptr<data::Scanner> scanner_;
  std::vector<data::RowRef> rows_;
};

PredictReader::PredictReader(const std::vector<Path>& patterns, Recipe recipe,
                             std::vector<std::string> keep, Log log)
    : impl_(std::make_unique<Impl>(patterns, std::move(recipe), std::move(keep), std::move(log))) {}

PredictReader::~PredictReader() = default;

std::optional<PredictBatch> PredictReader::next(int64_t max_rows) { return impl_->next(max_rows); }

std::string PredictReader::describe_row(int64_t row) const { return impl_->describe_row(row); }

std::string PredictReader::describe_element(std::string_view input, int64_t element) const {
  return impl_->describe_element(input, element);
}

}  // namespace shoal
