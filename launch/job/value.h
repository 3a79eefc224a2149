#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::launch {

// A value of a job file that remembers where it came from. Each accessor checks the type and
// throws InputError "PLACE: KEY: CAUSE".
struct Value {
  enum class Type { kFlag, kInteger, kNumber, kText, kDate, kList, kTable };
  using Names = std::initializer_list<std::string_view>;

  Type type = Type::kTable;
  std::string name;   // Within its table.
  std::string key;    // Dotted, from the top.
  std::string place;  // FILE:LINE, or the flag that set it.
  int setting = 0;    // Which setting of the command line gave it, from 1. 0: the file.

  bool flag_value = false;
  int64_t integer_value = 0;
  double number_value = 0;
  // A scalar from the command line also keeps its spelling here, so `--set data.label=1` works.
  std::string text_value;
  std::vector<Value> items;  // Of a list, or of a table in the order written.

  bool flag() const;
  int64_t integer(int64_t low, int64_t high = INT64_MAX) const;
  double number() const;  // Integers too. May be infinite, but not NaN.
  double finite_number() const;
  const std::string& text() const;  // May be empty.
  const std::string& non_empty_text() const;
  // The text's place in `choices`.
  size_t choice(std::span<const std::string_view> choices) const;
  size_t choice(Names choices) const { return choice(std::span(choices)); }

  const std::vector<Value>& list() const;
  std::vector<double> numbers() const;
  // A list's items, or else this value alone.
  std::vector<Value> one_or_more() const;

  const std::vector<Value>& table() const;
  // Refuses a table's other keys, suggesting the nearest known one.
  void expect_keys(Names known) const;
  const Value* find(std::string_view item_name) const;
  const Value& require(std::string_view item_name) const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;
};

// `name` appended to the dotted key `parent`, in quotes if TOML needs them.
std::string join_key(std::string_view parent, std::string_view name);

}  // namespace shoal::launch
