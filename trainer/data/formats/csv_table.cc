#include "trainer/data/formats/csv_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "trainer/data/formats/csv_fields.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

using TableRow = CsvTable::Row;

constexpr size_t kRecordsSampled = 200;
constexpr size_t kMaxTitleRecords = 50;

struct SampledRecord {
  TableRow fields;
  size_t start;
  size_t end;
};
using SampledRecords = std::span<const SampledRecord>;

// Leaves out blank ones.
std::vector<SampledRecord> sample_records(std::string_view text, size_t start, bool is_whole,
                                          char delimiter) {
  std::vector<SampledRecord> records;
  std::vector<std::string_view> fields;
  while (start < text.size() && records.size() < kRecordsSampled) {
    std::optional<size_t> size;
    try {
      size = record_size(text.substr(start), delimiter, is_whole);
    } catch (const OpenQuote&) {
      break;  // The delimiter is wrong, or else the reader will get there and say where.
    }
    if (!size) break;
    std::string record(text.substr(start, *size));
    if (record.starts_with(kUtf8Mark)) record.erase(0, kUtf8Mark.size());
    if (!is_blank_record(record, delimiter)) {
      split_record(record, delimiter, Spaces::kTrim, fields);
      records.push_back({{fields.begin(), fields.end()}, start, start + *size});
    }
    start += *size;
  }
  return records;
}

// Of two that are as common, the one that is nearer to `expected`, or else the larger.
size_t commonest_field_count(SampledRecords records, size_t expected) {
  std::map<size_t, size_t> counts;
  for (const SampledRecord& record : records) ++counts[record.fields.size()];
  const auto rank = [&](const auto& entry) {
    return std::tuple(entry.second, entry.first == expected, entry.first);
  };
  return counts.empty() ? expected : std::ranges::max_element(counts, {}, rank)->first;
}

// With either decimal mark. A missing value is neither a number nor a word.
bool is_number_cell(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return !std::isnan(parse_number(cell).value_or(NAN));
}
bool is_word_cell(const std::string& cell) { return !parse_number(cell) && !is_number_cell(cell); }

size_t filled_fields(const TableRow& row) { return row.size() - std::ranges::count(row, ""); }

bool is_word_above_numbers(const TableRow& row, size_t field, SampledRecords below) {
  if (!is_word_cell(row[field])) return false;
  size_t numbers = 0;
  for (const SampledRecord& record : below) {
    if (field >= record.fields.size() || record.fields == row) continue;
    if (is_word_cell(record.fields[field])) return false;
    numbers += is_number_cell(record.fields[field]);
  }
  return numbers * 2 > below.size();
}

// Whether a record reads as names rather than as one more of the rows below it.
bool reads_as_names(const TableRow& row, SampledRecords below) {
  size_t recurring = 0;
  bool counts_up = row.size() > 2;  // As pandas names columns that have no names.
  for (size_t field = 0; field < row.size(); ++field) {
    if (is_word_above_numbers(row, field, below)) return true;
    counts_up &= row[field] == std::to_string(field);
    recurring += std::ranges::any_of(below, [&](const SampledRecord& record) {
      return field < record.fields.size() && record.fields[field] == row[field] &&
             record.fields != row;
    });
  }
  return counts_up || (std::ranges::none_of(row, is_number_cell) && recurring * 2 < row.size());
}

// A spreadsheet pads a line such as "Year,2024" to the table's width.
bool is_full_row(const TableRow& row, size_t field_count) {
  return row.size() == field_count && filled_fields(row) >= std::min<size_t>(3, field_count);
}

// Nothing below a row of data is the header, or that row would be dropped with the title.
size_t records_that_may_be_header(SampledRecords records, size_t field_count) {
  const size_t limit = std::min(records.size(), kMaxTitleRecords);
  for (size_t i = 0; i < limit; ++i) {
    const TableRow& row = records[i].fields;
    if (is_full_row(row, field_count) && std::ranges::any_of(row, is_number_cell)) return i + 1;
  }
  return limit;
}

std::set<std::string> loose_names(const TableRow& names) {
  std::set<std::string> loose;
  for (const std::string& name : names) loose.insert(loose_name(name));
  return loose;
}

size_t wanted_columns_in(const TableRow& row, const ColumnRequest& request) {
  const std::set<std::string> present = loose_names(row);
  return std::ranges::count_if(request.columns, [&](const auto& column) {
    return present.contains(loose_name(column.name));
  });
}

// A file may have a header even though the job gives names.
bool repeats_names(const TableRow& row, const ColumnRequest& request) {
  if (row == request.names) return true;
  // Where the names are numbers, a row of data could otherwise pass for a header.
  if (std::ranges::none_of(row, is_word_cell)) return false;
  const std::set<std::string> names = loose_names(request.names);
  const size_t known = std::ranges::count_if(
      row, [&](const std::string& field) { return names.contains(loose_name(field)); });
  if (known < std::min<size_t>(2, row.size())) return false;
  return known == filled_fields(row) ||
         (known >= 2 && wanted_columns_in(row, request) == request.columns.size());
}

// One way to read the text.
struct TableReading {
  char delimiter;
  std::vector<SampledRecord> records;
  std::optional<size_t> header;
  size_t field_count = 0;
  size_t names_matched = 0;

  SampledRecords rows() const { return SampledRecords(records).subspan(header ? *header + 1 : 0); }

  // Where the request does not decide, the delimiter that makes the most rows alike wins, and then
  // the one that leaves the most numbers.
  auto merit() const {
    size_t alike = 0;
    size_t numbers = 0;
    for (const SampledRecord& record : records) {
      if (record.fields.size() != field_count || field_count < 2) continue;
      ++alike;
      numbers += std::ranges::count_if(record.fields, is_number_cell);
    }
    return std::tuple(names_matched, alike, 100 * numbers / std::max<size_t>(field_count, 1));
  }
};

std::optional<size_t> header_by_shape(SampledRecords records, size_t candidates,
                                      size_t field_count) {
  std::optional<size_t> header;
  // A title, or a row that names groups of columns, has fewer different names than the header.
  size_t most_names = 0;
  for (size_t i = 0; i < candidates; ++i) {
    const TableRow& row = records[i].fields;
    std::set<std::string_view> names(row.begin(), row.end());
    names.erase("");
    if (!reads_as_names(row, records.subspan(i + 1))) {
      if (is_full_row(row, field_count)) break;
    } else if (names.size() > most_names && names.size() <= field_count &&
               filled_fields(row) * 2 >= field_count) {
      header = i;
      most_names = names.size();
      // pandas gives its index no name.
      if (row.size() == field_count && most_names + row[0].empty() == field_count) break;
    }
  }
  return header;
}

TableReading read_table(std::vector<SampledRecord> records, char delimiter,
                        const ColumnRequest& request) {
  TableReading reading{delimiter, std::move(records)};
  const size_t field_count = commonest_field_count(reading.records, request.names.size());
  const size_t candidates = records_that_may_be_header(reading.records, field_count);
  for (size_t i = 0; i < candidates; ++i) {
    const TableRow& row = reading.records[i].fields;
    size_t matched = wanted_columns_in(row, request);
    if (!request.names.empty()) matched = repeats_names(row, request) ? request.names.size() : 0;
    if (matched <= reading.names_matched) continue;
    reading.header = i;
    reading.names_matched = matched;
  }
  if (!reading.header && request.names.empty()) {
    reading.header = header_by_shape(reading.records, candidates, field_count);
  }
  reading.field_count = commonest_field_count(
      reading.rows(),
      reading.header ? reading.records[*reading.header].fields.size() : request.names.size());
  if (!reading.header && names_for(request, field_count).size() == field_count) {
    reading.names_matched = request.names.size();
  }
  return reading;
}

// Excel's way to name the delimiter, in a first line.
std::optional<char> declared_delimiter(std::string_view line) {
  if (line.starts_with('"')) line.remove_prefix(1);
  const bool declares = line.size() > 4 && lower_case(line.substr(0, 4)) == "sep=" &&
                        line.find_first_not_of(",;\t\" ", 5) == line.npos;
  return declares && line[4] != '"' ? std::optional(line[4]) : std::nullopt;
}

// The likeliest first.
std::string_view delimiters_for(const Path& path, std::string_view first_line) {
  const std::string extension = extensions_of(path).format;
  const bool has_tabs =
      extension == ".tsv" || (extension != ".csv" && first_line.find('\t') != first_line.npos);
  return has_tabs ? "\t,;|" : ",\t;|";
}

}  // namespace

size_t CsvTable::empty_fields() const {
  const auto is_mostly_empty = [&](size_t field) {
    const auto is_empty = [&](const Row& row) { return row[field].empty(); };
    return 2 * std::ranges::count_if(rows, is_empty) > std::ssize(rows);
  };
  size_t count = 0;
  while (count < field_count && is_mostly_empty(field_count - 1 - count)) ++count;
  return count;
}

std::vector<std::string> names_for(const ColumnRequest& request, size_t field_count) {
  std::vector<std::string> names = request.names;
  if (names.size() > field_count) {
    for (const std::string& name : request.optional_names) std::erase(names, name);
  }
  return names;
}

CsvTable find_table(const Path& path, std::string_view text, bool is_whole,
                    const ColumnRequest& request) {
  const std::string_view first_line = text.substr(0, text.find_first_of("\r\n"));
  const std::optional<char> declared = declared_delimiter(first_line);
  const size_t start = declared ? first_line.size() : 0;
  const std::string delimiters =
      declared ? std::string(1, *declared) : std::string(delimiters_for(path, first_line));
  const auto read_with = [&](char delimiter) {
    return read_table(sample_records(text, start, is_whole, delimiter), delimiter, request);
  };
  const size_t names = request.names.empty() ? request.columns.size() : request.names.size();
  TableReading best = read_with(delimiters[0]);
  for (const char delimiter : delimiters.substr(1)) {
    if (names > 0 && best.names_matched == names) break;
    if (text.find(delimiter) == text.npos) continue;
    TableReading other = read_with(delimiter);
    if (other.merit() > best.merit()) best = std::move(other);
  }

  CsvTable table{.delimiter = best.delimiter, .rows_start = start};
  if (best.records.empty()) return table;
  table.field_count = best.field_count;
  if (best.header) {
    const SampledRecord& header = best.records[*best.header];
    table.header = header.fields;
    table.header_start = header.start;
    table.rows_start = header.end;
    table.has_title = *best.header > 0;
  }
  for (const SampledRecord& record : best.rows()) {
    if (record.fields.size() != table.field_count || record.fields == table.header) continue;
    table.rows.push_back(record.fields);
  }
  return table;
}

}  // namespace shoal::data
