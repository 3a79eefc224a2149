#include <arrow/array.h>
#include <arrow/type.h>

#include <algorithm>

#include "trainer/data/formats/columnar/batch_source.h"
#include "trainer/data/formats/columnar/row_packer.h"
#include "trainer/data/formats/indexed_rows.h"
#include "trainer/data/formats/packed_rows.h"

// Parquet and Arrow files, which are read once and spooled as in packed_rows.h.

namespace shoal::data {
namespace {

// Bounds what is converted at once, as an Arrow file may be one record batch.
constexpr int64_t kRowsConverted = 4096;

// Calls `work`, and adds the file to what Arrow or Parquet throws.
template <typename Work>
void naming_file(const Path& path, const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("{} cannot be read as Parquet or Arrow: {}", path.string(),
                     cause.substr(0, cause.find('\n')));
  }
}

class ColumnarScanner final : public Scanner {
 public:
  ColumnarScanner(const Path& path, const ColumnRequest& request, const CacheFiles* cache)
      : path_(path), index_(cache, /*spooled=*/true) {
    if (File::open(path).size() == 0) return;
    naming_file(path, [&] { source_ = open_batches(path); });
    // Spark writes a part with no rows for an empty partition, and pandas one with no columns.
    if (source_->schema().num_fields() > 0) find_columns(request);
    if (places_.empty()) {
      source_.reset();
      return;
    }
    fixed_bytes_ = place_packed_columns(layout_);
    std::vector<int> fields = places_;
    std::ranges::sort(fields);
    fields.erase(std::ranges::unique(fields).begin(), fields.end());
    for (int& place : places_) {
      place = static_cast<int>(std::ranges::lower_bound(fields, place) - fields.begin());
    }
    naming_file(path, [&] { source_->select(fields); });
  }

  const Layout& layout() const override { return layout_; }
  const Placement& placement() const override { return index_.placement(); }

  const Chunk& next(int64_t max_rows, uint64_t max_bytes) override {
    chunk_.origin += chunk_.rows;
    chunk_.offsets = {0};
    naming_file(path_, [&] {
      while (std::ssize(chunk_.offsets) <= max_rows && chunk_.offsets.back() <= max_bytes &&
             has_rows()) {
        packer_->pack(max_rows, max_bytes, bytes_, chunk_.offsets);
      }
    });
    chunk_.rows = std::ssize(chunk_.offsets) - 1;
    chunk_.bytes = std::string_view(bytes_).substr(0, chunk_.offsets.back());
    index_.spool(chunk_.bytes);
    index_.add(chunk_.offsets, spooled_bytes_);
    spooled_bytes_ += chunk_.bytes.size();
    return chunk_;
  }

 private:
  void find_columns(const ColumnRequest& request) {
    const std::vector<std::string> names = source_->schema().field_names();
    for (const auto& column : request.wanted_among(names)) {
      // The row labels that pandas saves with a table are not data.
      if (request.every_column && column.name.starts_with("__index_level_")) continue;
      const auto place = static_cast<int>(ColumnRequest::find(column, names, path_));
      const arrow::DataType& type = *source_->schema().field(place)->type();
      if (std::optional<Layout::Entry> entry = packed_entry(column.name, type)) {
        layout_.columns.push_back(*std::move(entry));
        places_.push_back(place);
      } else if (!request.every_column) {
        throw InputError("{}: column '{}' has the type {:.200}, which is not supported",
                         path_.string(), column.name, type.ToString());
      }
    }
  }

  // Makes sure that the packer has some, unless the file has no more.
  bool has_rows() {
    if (packer_ && packer_->rows_left() > 0) return true;
    packer_.reset();
    while (source_ && (!batch_ || next_row_ >= batch_->num_rows())) {
      batch_.reset();
      batch_ = source_->next();
      next_row_ = 0;
      if (!batch_) source_.reset();
    }
    if (!source_) return false;
    arrow::ArrayVector arrays;
    arrays.reserve(places_.size());
    for (const int place : places_) {
      arrays.push_back(batch_->column(place)->Slice(next_row_, kRowsConverted));
    }
    next_row_ += kRowsConverted;
    packer_ = std::make_unique<RowPacker>(layout_, fixed_bytes_, arrays);
    return true;
  }

  Path path_;
  RowIndexWriter index_;
  Layout layout_{"columnar"};
  uint64_t fixed_bytes_ = 0;
  std::vector<int> places_;  // Of each column in a batch.
  std::unique_ptr<BatchSource> source_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t next_row_ = 0;
  std::unique_ptr<RowPacker> packer_;
  uint64_t spooled_bytes_ = 0;
  std::string bytes_;
  Chunk chunk_;
};

class ColumnarFormat final : public Format {
 public:
  std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                const CacheFiles* cache) const override {
    return std::make_unique<ColumnarScanner>(path, request, cache);
  }

  Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
             std::pmr::memory_resource& arena) const override {
    Chunk chunk = load_indexed_rows(file, first_row, rows, arena);
    chunk.origin = first_row;
    return chunk;
  }

  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces) const override {
    return unpack_rows(layout, rows);
  }

  std::string describe(const Path& path, RowRef row) const override {
    return fmt::format("{} row {}", path.string(), row.chunk->origin + row.index);
  }
};

}  // namespace

const Format& columnar_format() {
  static const ColumnarFormat format;
  return format;
}

}  // namespace shoal::data
