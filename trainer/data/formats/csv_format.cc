#include <algorithm>
#include <utility>

#include "trainer/data/formats/csv_columns.h"
#include "trainer/data/formats/csv_fields.h"
#include "trainer/data/formats/csv_numbers.h"
#include "trainer/data/formats/csv_records.h"
#include "trainer/data/formats/csv_table.h"
#include "trainer/data/formats/indexed_rows.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

std::string_view without_line_end(std::string_view record) {
  while (record.ends_with('\n') || record.ends_with('\r')) record.remove_suffix(1);
  return record;
}

// A guess at why the file does not give the columns wanted.
std::string_view hint_for(std::string_view text, const CsvTable& table) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  if (line.starts_with('{')) return "; it looks like JSON Lines, so name it .jsonl";
  if (table.field_count == 1 && line.find(' ') != line.npos) {
    const bool is_libsvm =
        line.find(':') != line.npos && parse_number(line.substr(0, line.find(' ')));
    return is_libsvm ? "; it looks like libsvm, so name it .libsvm"
                     : "; separate its fields with commas, semicolons, tabs or pipes";
  }
  if (!std::ranges::all_of(table.header, is_utf8)) return "; save it as UTF-8";
  return "";
}

class CsvScanner final : public Scanner {
 public:
  CsvScanner(const Path& path, const ColumnRequest& request, const CacheFiles* cache)
      : path_(path), log_(request.log), is_training_(cache != nullptr), records_(path, cache) {
    CsvTable table = find_table(path, records_.ahead(), records_.has_read_all(), request);
    layout_.format = "csv";
    layout_.delimiter = table.delimiter;
    const size_t rows_start = table.rows_start;
    if (table.field_count > 0) read_layout(std::move(table), request);
    records_.skip(rows_start);
    for (std::string_view record = peek(); !record.empty() && !is_row(record); record = peek()) {
      records_.skip(record.size());
    }
    if (layout_.field_count == 0 && !peek().empty()) {
      throw InputError("{}: the row is too long", describe_line(path, records_.offset()));
    }
  }

  const Layout& layout() const override { return layout_; }
  const Placement& placement() const override { return records_.index().placement(); }

  const Chunk& next(int64_t max_rows, uint64_t max_bytes) override {
    text_.clear();
    chunk_.origin = records_.offset();
    chunk_.offsets.clear();
    size_t rows_end = 0;
    std::string_view record = peek();
    for (; !record.empty(); records_.skip(record.size()), record = peek()) {
      if (is_row(record)) {
        if (std::ssize(chunk_.offsets) == max_rows || text_.size() >= max_bytes) break;
        chunk_.offsets.push_back(text_.size());
        rows_end = text_.size() + record.size();
      }
      text_ += record;
    }
    // A spreadsheet may save a million empty rows below the table.
    if (record.empty()) text_.resize(rows_end);
    chunk_.rows = std::ssize(chunk_.offsets);
    chunk_.offsets.push_back(text_.size());
    chunk_.bytes = text_;
    records_.index().add(chunk_.offsets, chunk_.origin);
    return chunk_;
  }

 private:
  std::string_view peek() { return records_.peek(layout_.delimiter); }

  // Of the next record.
  bool is_row(std::string_view record) {
    if (is_blank_record(record, layout_.delimiter)) {
      if (!is_training_ && record.find(layout_.delimiter) != record.npos) warn_of_bare_row();
      return false;
    }
    if (record.starts_with(kUtf8Mark)) record.remove_prefix(kUtf8Mark.size());
    return header_.empty() || without_line_end(record) != header_;
  }

  // Whoever joins scores to rows by their order must know.
  void warn_of_bare_row() {
    if (std::exchange(has_warned_, true)) return;
    log_.warn(
        "{} has only delimiters, and such lines are skipped; to keep a row whose values are all "
        "missing, write one of them as \"\"",
        describe_line(path_, records_.offset()));
  }

  std::vector<std::string> names_from_header(const CsvTable& table) {
    const uint64_t offset = records_.offset() + table.header_start;
    if (table.has_title) {
      log_.info("{} is the header, and the lines above it are skipped",
                describe_line(path_, offset));
    }
    // A row could be the same as a header of one name, or of numbers.
    const auto is_word = [](const std::string& name) { return !parse_number(name); };
    if (table.header.size() > 1 && std::ranges::any_of(table.header, is_word)) {
      header_ = without_line_end(
          records_.ahead().substr(table.header_start, table.rows_start - table.header_start));
    }
    std::vector<std::string> names = table.header;
    while (names.size() > table.field_count && names.back().empty()) names.pop_back();
    return names;
  }

  std::vector<std::string> names_without_header(const CsvTable& table, const ColumnRequest& request,
                                                std::string_view hint) {
    layout_.csv.has_header = false;
    std::vector<std::string> names = names_for(request, table.field_count);
    if (!request.names.empty()) {
      if (names.size() == table.field_count ||
          (names.size() == request.names.size() && has_trailing_delimiters(table, names.size()))) {
        return names;
      }
      throw InputError("{}: it has {} fields, but data.names lists {}{}",
                       describe_line(path_, records_.offset() + table.rows_start),
                       table.field_count, request.names.size(), hint);
    }
    if (!request.every_column && !request.columns.empty()) {
      throw InputError(
          "{} has no column '{}', which {} needs{}", path_.string(), request.columns[0].name,
          request.columns[0].purpose,
          hint.empty() ? "; it seems to have no header, so list its columns in data.names" : hint);
    }
    for (size_t i = 1; i <= table.field_count; ++i) names.push_back(fmt::format("column{}", i));
    return names;
  }

  static bool has_trailing_delimiters(const CsvTable& table, size_t columns) {
    return table.field_count > columns && table.field_count - columns <= table.empty_fields();
  }

  void read_layout(CsvTable table, const ColumnRequest& request) {
    const std::string_view hint = hint_for(records_.ahead(), table);
    const std::vector<std::string> names = table.header.empty()
                                               ? names_without_header(table, request, hint)
                                               : names_from_header(table);
    if (has_trailing_delimiters(table, names.size())) {
      layout_.csv.empty_fields = static_cast<int32_t>(table.field_count - names.size());
    } else if (table.field_count != names.size()) {
      table.rows.clear();
    }
    layout_.field_count = static_cast<int32_t>(names.size()) + layout_.csv.empty_fields;
    std::vector uses(layout_.field_count, ColumnRequest::Use::kText);
    for (const auto& column : request.wanted_among(names)) {
      const size_t position = ColumnRequest::find(column, names, path_, hint);
      layout_.columns.push_back({column.name, static_cast<int32_t>(position)});
      uses[position] = column.use;
    }
    layout_.csv.decimal_marks = find_decimal_marks(table, uses);
    layout_.csv.requires_utf8 = true;
  }

  Path path_;
  Log log_;
  bool is_training_;
  RecordReader records_;
  Layout layout_;
  std::string
      header_;  // As it recurs where files were joined; empty if it cannot be told from a row.
  bool has_warned_ = false;
  std::string text_;
  Chunk chunk_;
};

class CsvFormat final : public Format {
 public:
  std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                const CacheFiles* cache) const override {
    return std::make_unique<CsvScanner>(path, request, cache);
  }

  Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
             std::pmr::memory_resource& arena) const override {
    return load_indexed_rows(file, first_row, rows, arena);
  }

  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces spaces) const override {
    return decode_csv_rows(layout, rows, spaces);
  }

  std::string describe(const Path& path, RowRef row) const override {
    return describe_line(path, row.chunk->origin + row.chunk->offsets[row.index]);
  }
};

}  // namespace

const Format& csv_format() {
  static const CsvFormat format;
  return format;
}

}  // namespace shoal::data
