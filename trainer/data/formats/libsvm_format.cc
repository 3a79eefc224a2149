#include <algorithm>
#include <charconv>

#include "trainer/data/formats/line_format.h"
#include "worker/features/lists.h"
#include "worker/features/text.h"

// An Entry's `position` is a SvmColumn. The entry of `features` has a `row_shape` if the request
// is for every column, where no model gives its width, and the file's first index as its `key`.

namespace shoal::data {
namespace {

enum SvmColumn : int32_t { kSvmLabel, kSvmFeatures, kSvmIndices, kSvmValues, kSvmQid };

// A look at a file with larger indices leaves out the dense vector.
constexpr uint64_t kMaxGuessedWidth = 16384;

// Takes the next word off `line`; it is empty after the last, or at a comment.
std::string_view take_word(std::string_view& line) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  const auto* const begin = std::ranges::find_if_not(line, is_space);
  const auto* const end =
      std::find_if(begin, line.end(), [&](char c) { return is_space(c) || c == '#'; });
  line = {end, line.end()};
  return {begin, end};
}

// Of a word that starts with digits and a colon, which are taken off.
std::optional<uint64_t> take_index(std::string_view& word) {
  uint64_t index = 0;
  const auto [colon, error] = std::from_chars(word.begin(), word.end(), index);
  if (error != std::errc() || colon == word.end() || *colon != ':') return std::nullopt;
  word = {colon + 1, word.end()};
  return index;
}

struct SvmRows {
  std::vector<std::string> labels;
  std::vector<std::string> queries;
  std::vector<uint64_t> indices;
  std::vector<double> values;
  std::vector<int64_t> starts = {0};

  // Throws RowError.
  void add(std::string_view line) {
    std::string_view word = take_word(line);
    // Rows to score may have no label.
    const bool has_label = word.find(':') == std::string_view::npos;
    labels.emplace_back(has_label ? word : "");
    if (has_label) word = take_word(line);
    const bool has_query = word.starts_with("qid:");
    queries.emplace_back(has_query ? word.substr(4) : "");
    if (has_query) word = take_word(line);
    for (; !word.empty(); word = take_word(line)) add_pair(word);
    check_distinct();
    starts.push_back(std::ssize(indices));
  }

 private:
  void add_pair(std::string_view word) {
    std::string_view text = word;
    const std::optional<uint64_t> index = take_index(text);
    const std::optional<double> value = text == "1" ? 1.0 : parse_number(text);
    if (!index || !value || text.empty()) {
      throw RowError(std::ssize(starts) - 1,
                     in_quotes(word) + " is not an index and a number, such as 3:0.5");
    }
    indices.push_back(*index);
    values.push_back(*value);
  }

  void check_distinct() const {
    const auto own = std::span(indices).subspan(starts.back());
    if (std::ranges::adjacent_find(own, std::greater_equal()) == own.end()) return;
    std::vector<uint64_t> sorted(own.begin(), own.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      throw RowError(std::ssize(starts) - 1, fmt::format("the index {} appears twice", *twice));
    }
  }
};

struct IndexRange {
  uint64_t first = 1;
  uint64_t largest = 0;
};

// Without `to_the_end`, only `first` is right.
IndexRange find_index_range(const Path& path, bool to_the_end) {
  IndexRange range;
  LineReader lines(path);
  for (std::string_view line = lines.next(); !line.empty(); line = lines.next()) {
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
      if (!to_the_end && word[0] != '0') continue;
      const std::optional<uint64_t> index = take_index(word);
      range = {std::min(range.first, index.value_or(1)),
               std::max(range.largest, index.value_or(0))};
    }
    if (range.first == 0 && !to_the_end) break;
  }
  return range;
}

Column svm_column(const Layout::Entry& entry, const SvmRows& rows) {
  if (entry.position == kSvmLabel) return Column::of_text(rows.labels);
  if (entry.position == kSvmQid) return Column::of_text(rows.queries);
  if (entry.position == kSvmIndices) {
    return Column::of_lists(Column(Tensor::vector(rows.indices)), rows.starts);
  }
  Column values = Column::of_lists(Column(Tensor::vector(rows.values)), rows.starts);
  if (entry.position == kSvmValues) return values;
  const int64_t first_index = entry.key == "0" ? 0 : 1;
  Column sparse = Column::of_sparse(std::move(values), {rows.indices, first_index});
  if (entry.row_shape.empty()) return sparse;
  return as_dense(entry.name, sparse, entry.row_shape[0], first_index);
}

class LibsvmFormat final : public LineFormat {
 public:
  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces) const override {
    SvmRows parsed;
    for (const RowRef row : rows) parsed.add(line_of(row));
    Columns columns;
    for (const Layout::Entry& entry : layout.columns) {
      columns.emplace(entry.name, svm_column(entry, parsed));
    }
    return columns;
  }

 private:
  Layout find_layout(const Path& path, const ColumnRequest& request) const override {
    std::vector<std::string> names = {"label", "features", "indices", "values"};
    if (LineReader(path).next().find("qid:") != std::string_view::npos) names.emplace_back("qid");
    Layout layout{"libsvm"};
    for (const auto& column : request.wanted_among(names)) {
      const auto position = static_cast<int32_t>(ColumnRequest::find(
          column, names, path,
          "; it is a libsvm file, whose vector an input takes with columns = [\"features\"]"));
      Layout::Entry entry{.name = column.name,
                          .position = position,
                          .is_list = position == kSvmIndices || position == kSvmValues};
      if (position == kSvmFeatures) {
        const IndexRange range = find_index_range(path, request.every_column);
        entry.key = std::to_string(range.first);
        if (request.every_column) {
          if (range.largest > kMaxGuessedWidth || range.largest < range.first) continue;
          entry.row_shape = {static_cast<int64_t>(range.largest - range.first + 1)};
        }
      }
      layout.columns.push_back(std::move(entry));
    }
    return layout;
  }
};

}  // namespace

bool is_libsvm_row(std::string_view line) {
  std::string_view word = take_word(line);
  if (parse_number(word)) word = take_word(line);
  if (word.empty()) return false;
  for (; !word.empty(); word = take_word(line)) {
    if (!word.starts_with("qid:") && !(take_index(word) && parse_number(word))) return false;
  }
  return true;
}

const Format& libsvm_format() {
  static const LibsvmFormat format;
  return format;
}

}  // namespace shoal::data
