#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <algorithm>

#include "trainer/data/csv_records.h"
#include "trainer/data/format.h"
#include "trainer/data/plain_rows.h"
#include "worker/features/text.h"

// In a Chunk, `origin` is the offset of `bytes` in the decompressed file, and row i lies from
// offsets[i] to offsets[i + 1], with its line end and any blank lines after it. The cache's offsets
// file has the same for the whole file, from Placement::starts[0]; starts[1] is where the file's
// text begins in the spool.

namespace shoal::data {
namespace {

std::string_view without_line_ends(std::string_view row, char delimiter) {
  size_t end = row.size();
  while (end > 0 && is_blank(row[end - 1], delimiter)) --end;
  while (end < row.size() && row[end] != '\n' && row[end] != '\r') ++end;
  return row.substr(0, end);
}

std::string_view text_of(RowRef row, char delimiter) {
  const uint64_t start = row.chunk->offsets[row.index];
  const uint64_t end = row.chunk->offsets[row.index + 1];
  return without_line_ends(row.chunk->bytes.substr(start, end - start), delimiter);
}

bool is_blank_line(std::string_view record, char delimiter) {
  return std::ranges::all_of(record, [&](char c) { return is_blank(c, delimiter); });
}

// Null unless `text` is `rows` rows of `fields` fields; -1 takes the first row's count. This is
// the part of Arrow's reader that runs on the calling thread.
std::shared_ptr<arrow::csv::BlockParser> parse(std::string_view text, char delimiter,
                                               int32_t fields, int32_t rows) {
  auto options = arrow::csv::ParseOptions::Defaults();
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  auto parser = std::make_shared<arrow::csv::BlockParser>(arrow::system_memory_pool(), options,
                                                          fields, -1, rows);
  uint32_t parsed = 0;
  const bool whole = parser->ParseFinal(text, &parsed).ok() && parser->num_rows() == rows;
  return whole && parsed == text.size() ? parser : nullptr;
}

// Spaces inside quotes are meant; those outside are layout.
std::string_view cell_of(const uint8_t* data, uint32_t size, bool keep_spaces) {
  const std::string_view cell(reinterpret_cast<const char*>(data), size);
  return keep_spaces ? cell : trimmed(cell);
}

std::vector<std::string> fields_of(std::string_view row, char delimiter) {
  std::vector<std::string> fields;
  if (const auto parser = parse(std::string(row) + '\n', delimiter, -1, 1)) {
    std::ignore = parser->VisitLastRow([&](const uint8_t* data, uint32_t size, bool) {
      fields.emplace_back(cell_of(data, size, false));
      return arrow::Status::OK();
    });
  }
  return fields;
}

// A guess at why the first line does not give the columns wanted.
std::string_view hint_for(std::string_view line, const std::vector<std::string>& fields,
                          char delimiter) {
  const auto outnumbers_fields = [&](char c) {
    return c != delimiter && std::ranges::count(line, c) >= std::ssize(fields);
  };
  if (line.starts_with('{')) return "; it looks like JSON Lines, which is not supported";
  if (outnumbers_fields(';')) return "; it looks semicolon-separated, so save it with commas";
  if (outnumbers_fields('\t')) return "; it looks tab-separated, so name it .tsv";
  if (outnumbers_fields(',')) return "; it looks comma-separated, so name it .csv";
  if (outnumbers_fields(':') && parse_number(line.substr(0, line.find(' ')))) {
    return "; it looks like libsvm, which is not supported";
  }
  if (std::ranges::any_of(fields,
                          [](const auto& field) { return parse_integer(field).has_value(); })) {
    return "; if it has no header, list its columns in data.names";
  }
  return "";
}

// A file may have a header even though the job gives names.
bool is_header(const std::vector<std::string>& fields, const ColumnRequest& request) {
  if (request.names.empty() || fields == request.names) return true;
  // Where the names are numbers, a row of data could otherwise pass for a header.
  if (std::ranges::all_of(fields,
                          [](const auto& field) { return parse_number(field).has_value(); })) {
    return false;
  }
  const auto known = std::ranges::count_if(
      fields, [&](const auto& field) { return std::ranges::count(request.names, field) > 0; });
  return known == std::ssize(fields) ||
         (known >= 2 && std::ranges::all_of(request.columns, [&](const auto& column) {
            return std::ranges::count(fields, column.name) > 0;
          }));
}

class CsvScanner final : public Scanner {
 public:
  CsvScanner(const Path& path, const ColumnRequest& request, const CacheFiles* cache)
      : cache_(cache),
        placement_{false, {cache ? cache->offsets.size() : 0, cache ? cache->spool.size() : 0}},
        records_(path, cache ? &cache->spool : nullptr),
        layout_{"csv", records_.delimiter()} {
    placement_.spooled = records_.compressed();
    skip_blank_lines();
    if (!records_.peek().empty()) read_layout(path, request);
    skip_blank_lines();
    if (cache_ != nullptr) write_offsets(std::vector{records_.offset()});
  }

  const Layout& layout() const override { return layout_; }
  const Placement& placement() const override { return placement_; }

  const Chunk& next(int64_t max_rows, uint64_t max_bytes) override {
    text_.clear();
    chunk_.origin = records_.offset();
    chunk_.offsets.clear();
    for (std::string_view record; !(record = records_.peek()).empty(); records_.skip(record)) {
      if (!is_blank_line(record, layout_.delimiter)) {
        if (std::ssize(chunk_.offsets) == max_rows || text_.size() >= max_bytes) break;
        chunk_.offsets.push_back(text_.size());
      }
      text_ += record;
    }
    chunk_.rows = std::ssize(chunk_.offsets);
    chunk_.offsets.push_back(text_.size());
    chunk_.bytes = text_;
    if (cache_ != nullptr) {
      std::vector<uint64_t> ends(chunk_.offsets.begin() + 1, chunk_.offsets.end());
      for (uint64_t& end : ends) end += chunk_.origin;
      write_offsets(ends);
    }
    return chunk_;
  }

 private:
  void write_offsets(std::span<const uint64_t> offsets) {
    cache_->offsets.write(std::as_bytes(offsets));
  }

  void skip_blank_lines() {
    for (std::string_view record = records_.peek();
         !record.empty() && is_blank_line(record, layout_.delimiter); record = records_.peek()) {
      records_.skip(record);
    }
  }

  void read_layout(const Path& path, const ColumnRequest& request) {
    const std::string_view record = records_.peek();
    const std::string_view line = without_line_ends(record, layout_.delimiter);
    const std::vector<std::string> fields = fields_of(line, layout_.delimiter);
    std::string_view hint = hint_for(line, fields, layout_.delimiter);
    std::vector<std::string> names = fields;
    if (is_header(fields, request)) {
      records_.skip(record);
    } else {
      if (hint.ends_with("data.names")) hint = "";
      names = request.names;
      if (names.size() != fields.size()) {
        for (const std::string& name : request.optional_names) std::erase(names, name);
      }
      if (names.size() != fields.size()) {
        throw InputError("{}: it has {} fields, but data.names lists {}{}",
                         describe_line(path, records_.offset()), fields.size(),
                         request.names.size(), hint);
      }
    }
    layout_.field_count = static_cast<int32_t>(names.size());
    for (const auto& column : request.wanted_among(names)) {
      const size_t position = ColumnRequest::find(column, names, path, hint);
      layout_.columns.push_back({column.name, static_cast<int32_t>(position)});
    }
  }

  const CacheFiles* cache_;
  Placement placement_;
  RecordReader records_;
  Layout layout_;
  std::string text_;
  Chunk chunk_;
};

std::optional<Columns> split_quoted_rows(std::string_view text, int32_t rows, const Layout& layout,
                                         Spaces spaces) {
  const auto parser = parse(text, layout.delimiter, layout.field_count, rows);
  if (!parser) return std::nullopt;
  Columns columns;
  for (const Layout::Entry& column : layout.columns) {
    std::vector<std::string_view> cells(rows);
    auto cell = cells.begin();
    std::ignore =
        parser->VisitColumn(column.position, [&](const uint8_t* data, uint32_t size, bool quoted) {
          *cell++ = cell_of(data, size, quoted || spaces == Spaces::kKeep);
          return arrow::Status::OK();
        });
    columns.emplace(column.name, Column({rows}, std::move(cells), parser));
  }
  return columns;
}

[[noreturn]] void fail_field_count(const Layout& layout, std::span<const RowRef> rows) {
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const auto count = std::ssize(fields_of(text_of(rows[i], layout.delimiter), layout.delimiter));
    if (count == layout.field_count) continue;
    throw RowError(i, fmt::format("it has {} {}, but the file has {} columns", count,
                                  count == 1 ? "field" : "fields", layout.field_count));
  }
  throw RowError(0, "the rows from here on cannot be split into fields");
}

class CsvFormat final : public Format {
 public:
  std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                const CacheFiles* cache) const override {
    return std::make_unique<CsvScanner>(path, request, cache);
  }

  Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
             std::pmr::memory_resource& arena) const override {
    Chunk chunk{.rows = rows, .offsets = std::vector<uint64_t>(rows + 1)};
    file.offsets.read_at(file.placement.starts.at(0) + first_row * sizeof(uint64_t),
                         std::as_writable_bytes(std::span(chunk.offsets)));
    if (!std::ranges::is_sorted(chunk.offsets) || chunk.offsets.back() > file.data.size()) {
      throw InputError("{} is damaged; remove its folder", file.offsets.path().string());
    }
    chunk.origin = chunk.offsets[0];
    for (uint64_t& offset : chunk.offsets) offset -= chunk.origin;
    const std::span text(static_cast<char*>(arena.allocate(chunk.offsets.back(), 1)),
                         chunk.offsets.back());
    const uint64_t start = file.placement.spooled ? file.placement.starts.at(1) : 0;
    file.data.read_at(start + chunk.origin, std::as_writable_bytes(text));
    chunk.bytes = {text.data(), text.size()};
    return chunk;
  }

  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces spaces) const override {
    size_t bytes = 0;
    for (const auto [chunk, i] : rows) bytes += chunk->offsets[i + 1] - chunk->offsets[i] + 1;
    std::string text;
    text.reserve(bytes);
    for (const RowRef row : rows) text.append(text_of(row, layout.delimiter)) += '\n';
    const auto count = static_cast<int32_t>(rows.size());
    std::optional<Columns> columns = is_plain(text)
                                         ? split_plain_rows(std::move(text), count, layout, spaces)
                                         : split_quoted_rows(text, count, layout, spaces);
    if (!columns) fail_field_count(layout, rows);
    return *std::move(columns);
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
