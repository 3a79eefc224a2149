#include "trainer/data/formats/csv_columns.h"

#include <algorithm>

#include "trainer/data/formats/csv_fields.h"
#include "trainer/data/formats/csv_numbers.h"
#include "trainer/data/formats/indexed_rows.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

// Rows whose text and field starts stay in the nearest cache while each column is taken from them.
constexpr size_t kRowsAtOnce = 32;

// Sets `starts` to where each field of `lines` begins, and then to its size. Returns how many
// fields there are. No branch depends on the text, since the lengths of fields cannot be predicted.
size_t find_field_starts(std::string_view lines, char delimiter, std::vector<uint32_t>& starts) {
  if (starts.size() < lines.size() + 1) starts.resize(lines.size() + 1);
  uint32_t* const first = starts.data() + 1;
  size_t count = 0;
  for (uint32_t at = 0; at < lines.size(); ++at) {
    first[count] = at + 1;
    count += static_cast<size_t>(lines[at] == delimiter) | static_cast<size_t>(lines[at] == '\n');
  }
  return count;
}

size_t size_of_lines(std::string_view text, size_t count) {
  size_t size = 0;
  for (size_t line = 0; line < count; ++line) size = text.find('\n', size) + 1;
  return size;
}

// The cells of some rows, in a copy of their text. An indexed row has its line end, and then any
// lines that the scanner passed over.
class CsvCells {
 public:
  CsvCells(const Layout& layout, std::span<const RowRef> rows, Spaces spaces)
      : layout_(layout), rows_(rows), spaces_(spaces) {
    for (const Layout::Entry& column : layout.columns) positions_.push_back(column.position);
    for (int32_t i = layout.csv.empty_fields; i > 0; --i)
      positions_.push_back(layout.field_count - i);
    size_t bytes = 0;
    for (const RowRef row : rows) bytes += indexed_row(row).size() + 1;
    text_->reserve(bytes);
    cells_.resize(positions_.size());
    for (auto& column : cells_) column.reserve(rows.size());
    if (!join_plain_rows() || !split_plain_rows()) split_any_rows();
  }

  Columns into_columns() && {
    check_empty_fields();
    if (spaces_ == Spaces::kTrim) {
      if (layout_.csv.requires_utf8 && !is_utf8(*text_)) check_encoding();
      rewrite_numbers();
    }
    Columns columns;
    for (size_t i = 0; i < layout_.columns.size(); ++i) {
      columns.emplace(layout_.columns[i].name,
                      Column({std::ssize(rows_)}, std::move(cells_[i]), text_));
    }
    return columns;
  }

 private:
  // Most text has no quotes, and then splits much faster than a parser can.
  bool join_plain_rows() {
    return std::ranges::all_of(rows_, [&](RowRef row) {
      const std::optional<std::string_view> line = plain_line(indexed_row(row));
      if (line) text_->append(*line) += '\n';
      return line.has_value();
    });
  }

  // False unless each row has the layout's number of fields.
  bool split_plain_rows() {
    const size_t fields = layout_.field_count;
    std::vector<uint32_t> starts;
    std::string_view rest = *text_;
    for (size_t first = 0; first < rows_.size(); first += kRowsAtOnce) {
      const size_t count = std::min(kRowsAtOnce, rows_.size() - first);
      const std::string_view lines = rest.substr(0, size_of_lines(rest, count));
      rest.remove_prefix(lines.size());
      if (find_field_starts(lines, layout_.delimiter, starts) != count * fields) return false;
      // A short row and a long one could make up for each other.
      for (size_t end = fields; end <= count * fields; end += fields) {
        if (lines[starts[end] - 1] != '\n') return false;
      }
      const bool keeps_spaces = spaces_ == Spaces::kKeep;
      for (size_t column = 0; column < cells_.size(); ++column) {
        std::vector<std::string_view>& cells = cells_[column];
        for (size_t at = positions_[column]; at < count * fields; at += fields) {
          const std::string_view cell(lines.data() + starts[at], starts[at + 1] - starts[at] - 1);
          cells.push_back(keeps_spaces ? cell : trimmed(cell));
        }
      }
    }
    return true;
  }

  void split_any_rows() {
    has_quotes_ = true;
    text_->clear();
    for (auto& column : cells_) column.clear();
    std::vector<std::string_view> fields;
    for (int64_t row = 0; row < std::ssize(rows_); ++row) {
      const size_t start = text_->size();
      text_->append(indexed_row(rows_[row]));  // Within what was reserved, so cells stay valid.
      split_record(std::span(*text_).subspan(start), layout_.delimiter, spaces_, fields);
      if (std::ssize(fields) != layout_.field_count) fail_field_count(row, fields.size());
      for (size_t i = 0; i < cells_.size(); ++i) cells_[i].push_back(fields[positions_[i]]);
    }
  }

  [[noreturn]] void fail_field_count(int64_t row, size_t count) const {
    const int32_t empty = layout_.csv.empty_fields;
    throw RowError(row, fmt::format("it has {} {}, but the file has {} columns{}", count,
                                    count == 1 ? "field" : "fields", layout_.field_count - empty,
                                    empty > 0 ? ", and its other rows end in a delimiter" : ""));
  }

  [[noreturn]] void fail_cell(size_t column, int64_t row, std::string_view cause) const {
    throw RowError(row, fmt::format("column '{}': {}", layout_.columns[column].name, cause));
  }

  void check_empty_fields() const {
    for (size_t i = layout_.columns.size(); i < cells_.size(); ++i) {
      for (int64_t row = 0; row < std::ssize(rows_); ++row) {
        if (!trimmed(cells_[i][row]).empty()) fail_field_count(row, layout_.field_count);
      }
    }
  }

  // The same name in another encoding would be another id.
  void check_encoding() const {
    for (size_t i = 0; i < layout_.columns.size(); ++i) {
      const auto cell = std::ranges::find_if_not(cells_[i], is_utf8);
      if (cell == cells_[i].end()) continue;
      fail_cell(i, cell - cells_[i].begin(),
                in_quotes(*cell) + " is not UTF-8; save the file as UTF-8");
    }
  }

  void rewrite_numbers() {
    const std::string& marks = layout_.csv.decimal_marks;
    if (marks.empty()) return;
    const bool has_commas =
        (has_quotes_ || layout_.delimiter != ',') && text_->find(',') != std::string::npos;
    for (size_t i = 0; i < layout_.columns.size(); ++i) {
      const char mark = marks.at(positions_[i]);
      if (mark == kNotNumbers || (mark == '.' && !has_commas)) continue;
      for (int64_t row = 0; row < std::ssize(rows_); ++row) {
        std::string_view& cell = cells_[i][row];
        const auto size = rewrite_number(
            std::span(*text_).subspan(cell.data() - text_->data(), cell.size()), mark);
        if (!size) fail_cell(i, row, explain_ambiguous_number(cell));
        cell = cell.substr(0, *size);
      }
    }
  }

  const Layout& layout_;
  std::span<const RowRef> rows_;
  Spaces spaces_;
  std::vector<int32_t>
      positions_;  // Of the layout's columns, then of the fields that must be empty.
  std::vector<std::vector<std::string_view>> cells_;  // For each of those.
  std::shared_ptr<std::string> text_ = std::make_shared<std::string>();
  bool has_quotes_ = false;
};

}  // namespace

Columns decode_csv_rows(const Layout& layout, std::span<const RowRef> rows, Spaces spaces) {
  return CsvCells(layout, rows, spaces).into_columns();
}

}  // namespace shoal::data
