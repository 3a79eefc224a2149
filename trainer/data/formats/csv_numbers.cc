#include "trainer/data/formats/csv_numbers.h"

#include <algorithm>
#include <cmath>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr std::string_view kThousandsSeparators[] = {".", ",", " ", "\xc2\xa0", "\xe2\x80\xaf"};

std::string_view take_digits(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && text[size] >= '0' && text[size] <= '9') ++size;
  const std::string_view digits = text.substr(0, size);
  text.remove_prefix(size);
  return digits;
}

// `text` as parse_number takes it, if it is a number with this decimal mark.
std::optional<std::string> read_with_mark(std::string_view text, char mark) {
  std::string number(text.substr(0, text.starts_with('-') || text.starts_with('+') ? 1 : 0));
  text.remove_prefix(number.size());
  const std::string_view lead = take_digits(text);
  if (lead.empty()) return std::nullopt;
  number += lead;
  for (const std::string_view separator : kThousandsSeparators) {
    if (separator[0] == mark || !text.starts_with(separator)) continue;
    if (lead.size() > 3 || lead[0] == '0') return std::nullopt;
    while (text.starts_with(separator)) {
      text.remove_prefix(separator.size());
      const std::string_view group = take_digits(text);
      if (group.size() != 3) return std::nullopt;
      number += group;
    }
    break;
  }
  if (text.starts_with(mark)) {
    text.remove_prefix(1);
    const std::string_view decimals = take_digits(text);
    if (decimals.empty()) return std::nullopt;
    number.append(".").append(decimals);
  }
  if (text.empty()) return number;
  number += text;
  const bool has_exponent = (text[0] == 'e' || text[0] == 'E') && parse_number(number);
  return has_exponent ? std::optional(std::move(number)) : std::nullopt;
}

// The cells that are numbers with one decimal mark and not with the other.
struct MarkCounts {
  int64_t points = 0;
  int64_t commas = 0;

  // Whether the cell is a number in any way.
  bool add(std::string_view cell) {
    const bool with_point = read_with_mark(cell, '.') || parse_number(cell);
    const bool with_comma = read_with_mark(cell, ',').has_value();
    const bool is_marked =
        cell.find_first_of(".,") != cell.npos && !std::isnan(parse_number(cell).value_or(0));
    points += is_marked && with_point && !with_comma;
    commas += with_comma && !with_point;
    return with_point || with_comma;
  }

  char mark_or(char otherwise) const {
    return points == commas ? otherwise : points > commas ? '.' : ',';
  }
};

}  // namespace

std::string find_decimal_marks(const CsvTable& table, std::span<const ColumnRequest::Use> uses) {
  using Use = ColumnRequest::Use;
  std::string marks(uses.size(), kNotNumbers);
  std::vector<MarkCounts> counts(uses.size());
  MarkCounts all;
  for (size_t field = 0; field < uses.size(); ++field) {
    if (uses[field] == Use::kText) continue;
    size_t words = 0;
    for (const CsvTable::Row& row : table.rows) words += !counts[field].add(row[field]);
    // A few words among numbers are bad rows.
    if (uses[field] == Use::kUnknown && words * 10 > table.rows.size()) continue;
    marks[field] = kUnknownMark;
    all.points += counts[field].points;
    all.commas += counts[field].commas;
  }
  // Semicolons are what spreadsheets write where the comma is taken.
  char usual = table.delimiter == ';' ? kUnknownMark : '.';
  if (all.points == 0 || all.commas == 0) usual = all.mark_or(usual);
  for (size_t field = 0; field < uses.size(); ++field) {
    if (marks[field] != kNotNumbers) marks[field] = counts[field].mark_or(usual);
  }
  return marks;
}

std::optional<size_t> rewrite_number(std::span<char> cell, char decimal_mark) {
  const std::string_view text(cell.data(), cell.size());
  if (decimal_mark == '.' && text.find(',') == text.npos) return cell.size();
  const std::optional<std::string> with_point = read_with_mark(text, '.');
  const std::optional<std::string> with_comma = read_with_mark(text, ',');
  const bool is_comma = text.find(',') != text.npos;
  const bool is_ambiguous = with_point && with_comma && with_point != with_comma;
  if (is_ambiguous && decimal_mark != (is_comma ? ',' : '.')) return std::nullopt;
  const auto& number = with_comma && (is_comma || !with_point) ? with_comma : with_point;
  if (!number) return cell.size();
  std::ranges::copy(*number, cell.begin());
  return number->size();
}

std::string explain_ambiguous_number(std::string_view cell) {
  std::string whole(cell);
  const size_t mark = whole.find_first_of(".,");
  const std::string decimal = std::string(cell).replace(mark, 1, ".");
  return fmt::format(
      "{} could mean {} or {}; write numbers without thousands separators, and with a decimal "
      "point that some row shows, as in 2.5",
      in_quotes(cell), whole.erase(mark, 1), decimal);
}

}  // namespace shoal::data
