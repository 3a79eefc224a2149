#include <simdjson.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "trainer/data/formats/line_format.h"
#include "worker/features/text.h"

// Every value becomes the text that a CSV file would have, so a number keeps its digits.

namespace shoal::data {
namespace {

namespace ondemand = simdjson::ondemand;

// How far a request for every column looks for keys.
constexpr int64_t kRowsLookedAt = 10'000;

// Parses one line at a time. Throws simdjson_error, or InputError with the cause alone.
class ObjectReader {
 public:
  // Calls `use(key, value)` for each member.
  template <typename Use>
  void read(std::string_view line, const Use& use) {
    if (!line.starts_with('{')) throw InputError("it is not a JSON object");
    padded_.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
    ondemand::document document = parser_.iterate(padded_.data(), line.size(), padded_.size());
    for (ondemand::field member : document.get_object()) {
      const std::string_view key = member.unescaped_key();
      use(key, member.value());
    }
    if (!document.at_end()) throw InputError("something follows its JSON object");
  }

 private:
  ondemand::parser parser_;
  std::string padded_;
};

// The first token of a value, which for a number, a boolean or null is all of it.
std::string_view token_of(ondemand::value& value) { return trimmed(value.raw_json_token()); }

// Python writes a missing number as NaN.
bool is_null_token(std::string_view token) { return token == "null" || token == "NaN"; }

enum class KeyKind { kAlwaysNull, kSingle, kList, kNested };

KeyKind kind_of(ondemand::value& value) {
  const std::string_view token = token_of(value);
  if (is_null_token(token)) return KeyKind::kAlwaysNull;
  if (token.starts_with('{')) return KeyKind::kNested;
  if (!token.starts_with('[')) return KeyKind::kSingle;
  KeyKind kind = KeyKind::kList;
  for (ondemand::value item : value.get_array()) {
    if (token_of(item).starts_with('[') || token_of(item).starts_with('{')) kind = KeyKind::kNested;
  }
  return kind;
}

// The keys of a file's rows in order of appearance, each with the kind of its first value.
class KeyList {
 public:
  // Reads until every wanted column has shown a value, since a row may leave out its nulls.
  KeyList(const Path& path, const ColumnRequest& request) {
    LineReader lines(path);
    std::string first_fault;
    int64_t rows = 0;
    for (std::string_view line = lines.next(); !line.empty(); line = lines.next()) {
      if (rows == 0 && (line == "[" || line.starts_with("[{"))) {
        throw InputError("{} is one JSON array; save it as JSON Lines, with one object a line",
                         path.string());
      }
      changed_ = false;
      try {
        reader_.read(line, [&](std::string_view key, ondemand::value& value) { note(key, value); });
      } catch (const std::exception& error) {
        // `decode` reports such a row, unless none is sound.
        if (rows == 0) first_fault = describe_line(path, lines.offset()) + ": " + error.what();
      }
      ++rows;
      if (rows >= kRowsLookedAt && (request.every_column || names.empty())) break;
      if (changed_ && !request.every_column && has_all(path, request)) break;
    }
    if (names.empty() && !first_fault.empty()) {
      throw InputError("{}; JSON Lines has one whole object a line", first_fault);
    }
  }

  std::vector<std::string> names;
  std::vector<KeyKind> kinds;

 private:
  void note(std::string_view key, ondemand::value& value) {
    // Rows that use their keys as data would otherwise take time and memory without bound.
    constexpr size_t kMaxKeys = 100'000;
    auto place = places_.find(key);
    if (place == places_.end()) {
      if (names.size() == kMaxKeys) return;
      place = places_.emplace(key, names.size()).first;
      names.emplace_back(key);
      kinds.push_back(KeyKind::kAlwaysNull);
    }
    KeyKind& kind = kinds[place->second];
    if (kind != KeyKind::kAlwaysNull) return;
    kind = kind_of(value);
    changed_ |= kind != KeyKind::kAlwaysNull;
  }

  bool has_all(const Path& path, const ColumnRequest& request) const {
    return std::ranges::all_of(request.columns, [&](const auto& column) {
      return is_among(column, names) &&
             kinds[ColumnRequest::find(column, names, path)] != KeyKind::kAlwaysNull;
    });
  }

  ObjectReader reader_;
  std::map<std::string, size_t, std::less<>> places_;
  bool changed_ = false;
};

// Gathers one column's values, row after row.
class JsonColumn {
 public:
  explicit JsonColumn(const Layout::Entry& entry) : entry_(entry) {}

  const std::string& key() const { return entry_.key; }

  void add(ondemand::value& value) {
    if (has_value_) fail("it appears twice");
    has_value_ = true;
    const std::string_view token = token_of(value);
    if (is_null_token(token)) return;
    if (token.starts_with('[') != entry_.is_list) {
      fail(entry_.is_list ? "it is not a list, as it is in earlier rows"
                          : "it is a list, which it is not in earlier rows");
    }
    if (!entry_.is_list) {
      append(value);
      return;
    }
    for (ondemand::value item : value.get_array()) {
      append(item);
      ends_.push_back(text_.size());
    }
  }

  // The row has a key that differs from this column's in letter case or spaces.
  void note_lookalike(std::string_view key) { lookalike_ = key; }

  void end_row() {
    if (!has_value_ && !lookalike_.empty()) {
      fail(fmt::format("the key is {} here, but {} in earlier rows", in_quotes(lookalike_),
                       in_quotes(key())));
    }
    lookalike_.clear();
    if (entry_.is_list) {
      starts_.push_back(std::ssize(ends_));
    } else {
      ends_.push_back(text_.size());
    }
    has_value_ = false;
  }

  Column finish() && {
    const auto owner = std::make_shared<const std::string>(std::move(text_));
    std::vector<std::string_view> cells(ends_.size());
    for (size_t i = 0, start = 0; i < cells.size(); start = ends_[i++]) {
      cells[i] = {owner->data() + start, ends_[i] - start};
    }
    Column items({std::ssize(ends_)}, std::move(cells), owner);
    if (!entry_.is_list) return items;
    return Column::of_lists(std::move(items), std::move(starts_));
  }

 private:
  void append(ondemand::value& value) {
    const std::string_view token = token_of(value);
    if (token.starts_with('"')) {
      text_ += value.get_string().value();
    } else if (token.starts_with('{') || token.starts_with('[')) {
      fail("objects and lists of lists are not supported");
    } else if (!is_null_token(token)) {
      if (!parse_number(token) && !parse_boolean(token)) {
        fail(in_quotes(token) + " is not a JSON value");
      }
      text_ += token;
    }
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("column '{}': {}", entry_.name, cause);
  }

  const Layout::Entry& entry_;
  std::string text_;
  std::vector<size_t> ends_;
  std::vector<int64_t> starts_ = {0};
  bool has_value_ = false;
  std::string lookalike_;
};

// Hands each member of a row to its column. The columns must outlive it.
class MemberRouter {
 public:
  explicit MemberRouter(std::span<JsonColumn> columns) {
    for (JsonColumn& column : columns) {
      routes_.emplace(column.key(), &column);
      by_loose_name_.emplace(loose_name(column.key()), &column);
    }
  }

  void operator()(std::string_view key, ondemand::value& value) {
    auto route = routes_.find(key);
    if (route == routes_.end()) {
      const auto alike = by_loose_name_.find(loose_name(key));
      route = routes_
                  .emplace(other_keys_.emplace_back(key),
                           alike == by_loose_name_.end() ? nullptr : alike->second)
                  .first;
    }
    if (route->second == nullptr) return;
    route->second->key() == key ? route->second->add(value) : route->second->note_lookalike(key);
  }

 private:
  std::unordered_map<std::string_view, JsonColumn*> routes_;  // Null for a key that is not read.
  std::deque<std::string> other_keys_;
  std::map<std::string, JsonColumn*> by_loose_name_;
};

class JsonLinesFormat final : public LineFormat {
 public:
  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces) const override {
    std::vector<JsonColumn> gathered(layout.columns.begin(), layout.columns.end());
    MemberRouter router(gathered);
    ObjectReader reader;
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      try {
        reader.read(line_of(rows[row]), std::ref(router));
        for (JsonColumn& column : gathered) column.end_row();
      } catch (const simdjson::simdjson_error& error) {
        throw RowError(row, fmt::format("it is not valid JSON ({})", error.what()));
      } catch (const InputError& error) {
        throw RowError(row, error.what());
      }
    }
    // Two spellings in a job may stand for one key, whose values go to the first.
    std::map<std::string_view, Column> finished;
    for (JsonColumn& column : gathered) {
      const std::string_view key = column.key();
      finished.emplace(key, std::move(column).finish());
    }
    Columns columns;
    for (const Layout::Entry& entry : layout.columns) {
      columns.emplace(entry.name, finished.at(entry.key));
    }
    return columns;
  }

 private:
  Layout find_layout(const Path& path, const ColumnRequest& request) const override {
    const KeyList keys(path, request);
    Layout layout{"jsonl"};
    for (const auto& column : request.wanted_among(keys.names)) {
      const size_t place = ColumnRequest::find(column, keys.names, path);
      if (keys.kinds[place] == KeyKind::kNested) {
        if (request.every_column) continue;
        throw InputError("{}: column '{}' holds objects or lists of lists, which are not supported",
                         path.string(), column.name);
      }
      layout.columns.push_back({.name = column.name,
                                .is_list = keys.kinds[place] == KeyKind::kList,
                                .key = keys.names[place]});
    }
    return layout;
  }
};

}  // namespace

const Format& json_lines_format() {
  static const JsonLinesFormat format;
  return format;
}

}  // namespace shoal::data
