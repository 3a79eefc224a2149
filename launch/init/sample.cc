#include "launch/init/sample.h"

#include "common/random.h"
#include "launch/init/number_format.h"
#include "trainer/data/bad_rows.h"
#include "trainer/data/files.h"
#include "trainer/data/formats/array_files.h"
#include "trainer/data/recipe_columns.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

constexpr int64_t kRowsAtOnce = 4096;
constexpr uint64_t kBytesAtOnce = 1 << 20;
constexpr int64_t kMostSampledRows = 100'000;
constexpr int64_t kFewestSampledRows = 500;
constexpr int64_t kMostSampledCells = 2'000'000;
constexpr int64_t kMostSampledBytes = 64 << 20;

// Some rows of one file, not yet decoded.
struct FileRows {
  const Path& path;
  const data::Layout& layout;
  std::vector<data::RowRef> rows;
  int64_t chunk_start = 0;  // The rows before their chunk, in all the files.

  int64_t number(int64_t row) const { return chunk_start + rows[row].index; }

  std::string describe(int64_t row) const {
    return data::format_of(layout).describe(path, rows[row]);
  }

  // Of the columns at these places of the layout.
  std::vector<Column> decode(const std::vector<size_t>& places) const {
    data::Layout part = layout;
    part.columns.clear();
    for (const size_t place : places) part.columns.push_back(layout.columns[place]);
    Columns named;
    data::with_place(
        path, [&](int64_t row) { return describe(row); },
        [&] { named = data::format_of(layout).decode(part, rows, data::Spaces::kTrim); });
    std::vector<Column> columns;
    columns.reserve(places.size());
    for (const auto& entry : part.columns) columns.push_back(named.at(entry.name));
    return columns;
  }
};

std::vector<std::string> names_in(const data::Layout& layout) {
  std::vector<std::string> names;
  names.reserve(layout.columns.size());
  for (const auto& column : layout.columns) names.push_back(column.name);
  return names;
}

std::vector<size_t> places_of(const std::vector<std::string>& wanted, const std::string& purpose,
                              const FileRows& file) {
  const std::vector<std::string> present = names_in(file.layout);
  std::string_view hint;
  if (!file.layout.csv.has_header) hint = "; it has no header, so name its columns with --names";
  if (present.empty() && file.layout.format == "jsonl") {
    hint =
        ", as its values are objects. Save it with one row a line: in pandas, "
        "to_json(path, orient=\"records\", lines=True)";
  }
  std::vector<size_t> places;
  places.reserve(wanted.size());
  for (const std::string& name : wanted) {
    places.push_back(data::ColumnRequest::find({name, purpose}, present, file.path, hint));
  }
  return places;
}

// As in a job, any word for labels names the second file of a pair of arrays.
std::string label_in(const FileRows& file, const std::string& label) {
  const std::vector<std::string> present = names_in(file.layout);
  if (file.layout.format != "npz" || data::is_among({label, "--label"}, present)) return label;
  const std::optional<Path> second = data::label_array_of(file.path);
  return second && std::ranges::count(data::kLabelWords, lower_case(label)) > 0
             ? data::array_word(*second)
             : label;
}

std::string cell_of(const Column& column, int64_t row) {
  if (!column.is_list()) return column.cell_text(row * column.width());
  std::string cell;
  for (int64_t i = column.list_starts()[row]; i < column.list_starts()[row + 1]; ++i) {
    if (!cell.empty()) cell += SampledColumn::kItemSeparator;
    cell += column.items().cell_text(i);
  }
  return cell;
}

bool has_words(const Column& column) {
  return column.is_text() &&
         std::ranges::any_of(column.text(), [](std::string_view it) { return !parse_number(it); });
}

// Returns whether there is a label. As for the trainer, among words "None" is a class.
bool add_label(LabelTally& tally, std::string_view text, bool is_among_words, int64_t row) {
  const std::optional<double> number =
      text == "None" && is_among_words ? std::nullopt : parse_number(text);
  if (number && std::isnan(*number)) return false;
  if (number && std::isfinite(static_cast<float>(*number))) {
    tally.numbers.add(*number);
  } else {
    if (tally.words == 0) tally.first_word = text;
    ++tally.words;
  }
  if (const auto known = tally.counts.find(text); known != tally.counts.end()) {
    ++known->second;
  } else if (tally.counts.size() < LabelTally::kMaxDistinct) {
    tally.counts.emplace(text, 1);
    tally.first_rows.emplace(text, row);
  }
  return true;
}

void add_labels(LabelTally& tally, const FileRows& rows, const std::vector<size_t>& places) {
  std::vector<bool> has_gap(rows.rows.size());
  tally.width = 0;
  const std::vector<Column> columns = rows.decode(places);
  const std::span of_file = std::span(tally.largest_by_file).last(columns.size());
  for (size_t place = 0; place < columns.size(); ++place) {
    const Column& column = columns[place];
    if (column.is_list()) {
      throw InputError("{}: the label is a list; give each of its items a column",
                       rows.path.string());
    }
    tally.width += column.width();
    const bool is_among_words = tally.words > 0 || has_words(column);
    for (int64_t i = 0; i < column.rows() * column.width(); ++i) {
      const int64_t row = i / column.width();
      const std::string text = column.cell_text(i);
      if (!add_label(tally, trimmed(text), is_among_words, rows.number(row))) has_gap[row] = true;
      const double number = parse_number(text).value_or(NAN);
      if (!std::isfinite(number)) continue;
      tally.largest[place].add(number, rows.number(row));
      of_file[place].add(number, rows.number(row));
    }
  }
  for (int64_t row = 0; row < std::ssize(has_gap); ++row) {
    if (!has_gap[row]) continue;
    if (tally.rows_with_gaps == 0) tally.first_gap = rows.describe(row);
    ++tally.rows_with_gaps;
  }
}

void require_number_cells(const std::string& name, const Column& column) {
  if (column.is_list() || column.width() != 1) return;
  for (int64_t row = 0; row < column.rows(); ++row) {
    const std::string cell = column.cell_text(row);
    if (read_number(cell)) continue;
    throw RowError(row,
                   fmt::format("column '{}': {} is not a finite number", name, in_quotes(cell)));
  }
}

void add_text_array(const Column& from, SampledColumn& to) {
  for (const std::string_view cell : from.text()) {
    const std::optional<bool> truth = parse_boolean(cell);
    to.is_text |= !truth && !cell.empty();
    to.numbers.add(!truth ? NAN : *truth ? 1.0 : 0.0);
  }
}

// `files` are by the number of their first row.
std::string find_row(const std::map<int64_t, Path>& files, const std::vector<std::string>& names,
                     int64_t row) {
  const auto& [start, path] = *std::prev(files.upper_bound(row));
  const data::ColumnRequest request{.names = names, .every_column = true};
  const auto scanner = data::format_of(path).scan(path, request, nullptr);
  for (row -= start;;) {
    const data::Chunk& chunk = scanner->next(kRowsAtOnce, kBytesAtOnce);
    if (chunk.rows == 0) return path.string();
    if (row < chunk.rows) return data::format_of(scanner->layout()).describe(path, {&chunk, row});
    row -= chunk.rows;
  }
}

// Reservoir sampling, which decodes all the labels, but otherwise only the rows that it takes.
class Sampler {
 public:
  Sampler(DataSource source, const Log& log)
      : source_(std::move(source)), log_(log), bad_rows_(source_.max_bad_rows, log) {}

  void read(const Path& path) {
    const data::ColumnRequest request{.names = source_.names, .every_column = true, .log = log_};
    const auto scanner = data::format_of(path).scan(path, request, nullptr);
    std::vector<size_t> labels;
    std::vector<size_t> others;
    const int64_t file_start = scanned_rows_;
    files_[file_start] = path;
    for (;;) {
      const data::Chunk& chunk = scanner->next(kRowsAtOnce, kBytesAtOnce);
      if (chunk.rows == 0) return;
      FileRows rows{path, scanner->layout(), data::all_rows(chunk), scanned_rows_};
      scanned_rows_ += chunk.rows;
      if (bad_rows_.allows_any()) drop_bad_rows(rows);
      if (rows.rows.empty()) continue;
      if (capacity_ == 0 && is_unnamed_criteo(rows.layout)) {
        source_.names = expand_ranges({"label", "I{1..13}", "C{1..26}"});
        scanned_rows_ = file_start;
        return read(path);
      }
      if (capacity_ == 0) start(rows);
      if (labels.empty()) {
        labels = places_of(sample_.labels.columns, "--label", rows);
        others = places_of(other_names_, "the job for the earlier files", rows);
        for (const std::string& name : sample_.labels.columns) {
          sample_.labels.largest_by_file.push_back({name});
        }
      }
      add_labels(sample_.labels, rows, labels);
      take_some(rows, others);
    }
  }

  Sample finish() {
    if (sample_.rows == 0) throw InputError("{} has no rows", source_.patterns[0].string());
    std::ranges::move(ignored_, std::back_inserter(sample_.columns));
    sample_.describe_row = [files = files_, names = source_.names](int64_t row) {
      return find_row(files, names, row);
    };
    sample_.labels.describe_row = sample_.describe_row;
    return std::move(sample_);
  }

 private:
  void drop_bad_rows(FileRows& file) {
    data::Layout layout = file.layout;
    std::erase_if(layout.columns, [&](const auto& column) {
      return std::ranges::count(ignored_, column.name, &SampledColumn::name) > 0;
    });
    const auto decode = [&](std::span<const data::RowRef> rows) {
      const Columns columns = data::format_of(layout).decode(layout, rows, data::Spaces::kTrim);
      for (const std::string& name : source_.number_columns) {
        if (const auto it = columns.find(name); it != columns.end()) {
          require_number_cells(name, it->second);
        }
      }
    };
    for (const data::BadRow& bad : data::find_bad_rows(file.rows, decode)) {
      bad_rows_.add(file.path, bad);
      std::erase_if(file.rows, [&](data::RowRef row) { return row.index == bad.row.index; });
    }
  }

  // Its columns have customary names, which the label shows that the user means.
  bool is_unnamed_criteo(const data::Layout& layout) const {
    constexpr size_t kCriteoColumns = 40;
    return source_.names.empty() && !layout.csv.has_header && layout.delimiter == '\t' &&
           layout.columns.size() == kCriteoColumns && lower_case(source_.label) == "label";
  }

  void start(const FileRows& rows) {
    const std::vector<std::string> present = other_names_ = names_in(rows.layout);
    sample_.is_libsvm = rows.layout.format == "libsvm";
    if (!rows.layout.csv.has_header) sample_.assumed_names = present;
    for (const size_t place :
         places_of(expand_ranges({label_in(rows, source_.label)}), "--label", rows)) {
      sample_.labels.columns.push_back(present[place]);
      sample_.labels.largest.push_back({present[place]});
      std::erase(other_names_, present[place]);
    }
    const std::vector<std::string> unlabelled = other_names_;
    for (const std::string& name : expand_ranges(source_.ignored)) {
      const data::ColumnRequest::Wanted wanted{name, "--ignore"};
      const auto is_it = [&](const std::string& it) { return wanted.accepts(it); };
      if (source_.may_lack_ignored && std::ranges::none_of(present, is_it)) continue;
      std::erase(other_names_, present[data::ColumnRequest::find(wanted, present, rows.path)]);
    }
    for (const std::string& name : unlabelled) {
      if (std::ranges::count(other_names_, name) == 0)
        ignored_.push_back({.name = name, .is_ignored = true});
    }
    const FileRows first{rows.path, rows.layout, {rows.rows[0]}};
    const std::vector<Column> columns = first.decode(places_of(other_names_, "a model", rows));
    int64_t cells = 1;
    for (size_t i = 0; i < columns.size(); ++i) {
      const Column& column = columns[i];
      const auto shape = column.width() == 1 ? std::span<const int64_t>() : column.row_shape();
      sample_.columns.push_back({.name = other_names_[i],
                                 .row_shape = {shape.begin(), shape.end()},
                                 .is_list = column.is_list()});
      cells += column.width();
    }
    const int64_t row_bytes = std::ssize(rows.rows[0].chunk->bytes) / std::ssize(rows.rows) + 1;
    capacity_ = std::clamp(std::min(kMostSampledCells / cells, kMostSampledBytes / row_bytes),
                           kFewestSampledRows, kMostSampledRows);
  }

  void take_some(const FileRows& all, const std::vector<size_t>& columns) {
    FileRows taken{all.path, all.layout};
    std::vector<int64_t> slots;
    for (const data::RowRef row : all.rows) {
      const int64_t seen = sample_.rows;
      ++sample_.rows;
      const auto slot =
          seen < capacity_ ? seen : static_cast<int64_t>(random_bits(0, seen) % (seen + 1));
      if (slot >= capacity_) continue;
      taken.rows.push_back(row);
      slots.push_back(slot);
      if (seen < capacity_) sample_.row_numbers.emplace_back();
      sample_.row_numbers[slot] = all.chunk_start + row.index;
    }
    sample_.sampled_rows = std::min(sample_.rows, capacity_);
    if (slots.empty()) return;
    const std::vector<Column> values = taken.decode(columns);
    for (size_t i = 0; i < values.size(); ++i) keep(values[i], slots, sample_.columns[i]);
  }

  void keep(const Column& from, const std::vector<int64_t>& slots, SampledColumn& to) const {
    to.is_list |= from.is_list();
    if (to.width() == 1) {
      to.cells.resize(sample_.sampled_rows);
      if (from.width() == 0) return;
      for (int64_t row = 0; row < from.rows(); ++row) to.cells[slots[row]] = cell_of(from, row);
    } else if (from.is_text()) {
      add_text_array(from, to);
    } else {
      // Each libsvm file is as wide as its own largest index.
      if (from.width() > to.width()) to.row_shape = {from.width()};
      for (const double value : from.numbers().to_vector<double>()) to.numbers.add(value);
    }
  }

  DataSource source_;
  const Log& log_;
  data::BadRowAllowance bad_rows_;
  Sample sample_;
  std::vector<std::string> other_names_;  // Of the columns that are read, beside the label.
  std::vector<SampledColumn> ignored_;
  int64_t capacity_ = 0;
  int64_t scanned_rows_ = 0;
  std::map<int64_t, Path> files_;
};

}  // namespace

Sample sample_data(const DataSource& source, const Log& log) {
  Sampler sampler(source, log);
  for (const Path& path : data::list_files(source.patterns)) sampler.read(path);
  return sampler.finish();
}

}  // namespace shoal::init
