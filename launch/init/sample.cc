#include "launch/init/sample.h"

#include "common/random.h"
#include "trainer/data/bad_rows.h"
#include "trainer/data/files.h"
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
  const std::string_view hint =
      file.layout.csv.has_header ? "" : "; it has no header, so name its columns with --names";
  std::vector<size_t> places;
  places.reserve(wanted.size());
  for (const std::string& name : wanted) {
    places.push_back(data::ColumnRequest::find({name, purpose}, present, file.path, hint));
  }
  return places;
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
bool add_label(LabelTally& tally, std::string_view text, bool is_among_words) {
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
  }
  return true;
}

void add_labels(LabelTally& tally, const FileRows& rows, const std::vector<size_t>& places) {
  std::vector<bool> has_gap(rows.rows.size());
  tally.width = 0;
  for (const Column& column : rows.decode(places)) {
    if (column.is_list()) {
      throw InputError("{}: the label is a list; give each of its items a column",
                       rows.path.string());
    }
    tally.width += column.width();
    const bool is_among_words = tally.words > 0 || has_words(column);
    for (int64_t i = 0; i < column.rows() * column.width(); ++i) {
      if (!add_label(tally, trimmed(column.cell_text(i)), is_among_words))
        has_gap[i / column.width()] = true;
    }
  }
  for (int64_t row = 0; row < std::ssize(has_gap); ++row) {
    if (!has_gap[row]) continue;
    if (tally.rows_with_gaps == 0) tally.first_gap = rows.describe(row);
    ++tally.rows_with_gaps;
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
    for (;;) {
      const data::Chunk& chunk = scanner->next(kRowsAtOnce, kBytesAtOnce);
      if (chunk.rows == 0) return;
      FileRows rows{path, scanner->layout(), data::all_rows(chunk)};
      if (bad_rows_.allows_any()) drop_bad_rows(rows);
      if (rows.rows.empty()) continue;
      if (capacity_ == 0 && is_unnamed_criteo(rows.layout)) {
        source_.names = expand_ranges({"label", "I{1..13}", "C{1..26}"});
        return read(path);
      }
      if (capacity_ == 0) start(rows);
      if (labels.empty()) {
        labels = places_of(sample_.labels.columns, "--label", rows);
        others = places_of(other_names_, "the job for the earlier files", rows);
      }
      add_labels(sample_.labels, rows, labels);
      take_some(rows, others);
    }
  }

  Sample finish() {
    if (sample_.rows == 0) throw InputError("{} has no rows", source_.patterns[0].string());
    std::ranges::move(ignored_, std::back_inserter(sample_.columns));
    return std::move(sample_);
  }

 private:
  void drop_bad_rows(FileRows& file) {
    data::Layout layout = file.layout;
    std::erase_if(layout.columns, [&](const auto& column) {
      return std::ranges::count(ignored_, column.name, &SampledColumn::name) > 0;
    });
    const auto decode = [&](std::span<const data::RowRef> rows) {
      data::format_of(layout).decode(layout, rows, data::Spaces::kTrim);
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
    for (const size_t place : places_of(expand_ranges({source_.label}), "--label", rows)) {
      sample_.labels.columns.push_back(present[place]);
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
      sample_.columns.push_back(
          {other_names_[i], {shape.begin(), shape.end()}, column.is_text(), column.is_list()});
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
    } else if (!from.is_text()) {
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
};

}  // namespace

Sample sample_data(const DataSource& source, const Log& log) {
  Sampler sampler(source, log);
  for (const Path& path : data::list_files(source.patterns)) sampler.read(path);
  return sampler.finish();
}

}  // namespace shoal::init
