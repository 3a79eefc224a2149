#include "launch/job/value.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "common/error.h"
#include "common/spelling.h"

namespace shoal::launch {
namespace {

using Type = Value::Type;

std::string suggestion(std::string_view typed, std::span<const std::string_view> known) {
  if (const auto nearest = nearest_name(typed, known)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  return fmt::format("choose from {}", fmt::join(known.begin(), known.end(), ", "));
}

bool contains(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::string describe(const Value& value) {
  switch (value.type) {  // clang-format off
    case Type::kFlag: return fmt::format("{}", value.flag_value);
    case Type::kInteger: return fmt::format("{}", value.integer_value);
    case Type::kNumber: return fmt::format("{:#}", value.number_value);
    case Type::kText: return fmt::format("the text {:?}", value.text_value);
    case Type::kDate: return "a date or time";
    case Type::kList: return "a list";
    case Type::kTable: break;
  }  // clang-format on
  return "a table";
}

}  // namespace

bool Value::flag() const {
  if (type != Type::kFlag) fail_expecting("true or false");
  return flag_value;
}

int64_t Value::integer(int64_t low, int64_t high) const {
  if (type != Type::kInteger) fail_expecting("an integer");
  if (integer_value < low) fail_expecting(fmt::format("at least {}", low));
  if (integer_value > high) fail_expecting(fmt::format("at most {}", high));
  return integer_value;
}

double Value::number() const {
  if (type == Type::kInteger) return static_cast<double>(integer_value);
  if (type != Type::kNumber || std::isnan(number_value)) fail_expecting("a number");
  return number_value;
}

double Value::finite_number() const {
  if (std::isinf(number())) fail_expecting("a finite number");
  return number();
}

const std::string& Value::text() const {
  if (type != Type::kText && text_value.empty()) fail_expecting("text in quotes");
  return text_value;
}

const std::string& Value::non_empty_text() const {
  if (text().empty()) fail("must not be empty");
  return text_value;
}

size_t Value::choice(std::span<const std::string_view> choices) const {
  if (!contains(choices, text())) {
    fail(fmt::format("unknown value {:?}; {}", text_value, suggestion(text_value, choices)));
  }
  return std::ranges::find(choices, text_value) - choices.begin();
}

const std::vector<Value>& Value::list() const {
  if (type != Type::kList) fail_expecting("a list");
  return items;
}

std::vector<double> Value::numbers() const {
  std::vector<double> result;
  result.reserve(list().size());
  for (const Value& item : list()) result.push_back(item.number());
  return result;
}

std::vector<Value> Value::one_or_more() const {
  if (type != Type::kList) return {*this};
  if (items.empty()) fail("must not be empty");
  return items;
}

const std::vector<Value>& Value::table() const {
  if (type != Type::kTable) fail_expecting("a table");
  return items;
}

void Value::expect_keys(Names known) const {
  for (const Value& item : table()) {
    if (!contains(known, item.name)) item.fail("unknown key; " + suggestion(item.name, known));
  }
}

const Value* Value::find(std::string_view item_name) const {
  const auto found = std::ranges::find(table(), item_name, &Value::name);
  return found == items.end() ? nullptr : &*found;
}

const Value& Value::require(std::string_view item_name) const {
  const Value* item = find(item_name);
  if (item == nullptr) throw InputError("{}: {} is required", place, join_key(key, item_name));
  return *item;
}

void Value::fail(std::string_view cause) const {
  throw InputError("{}: {}: {}", place, key, cause);
}

void Value::fail_expecting(std::string_view expected) const {
  fail(fmt::format("must be {}, got {}", expected, describe(*this)));
}

std::string join_key(std::string_view parent, std::string_view name) {
  const bool bare = !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".",
                     bare ? std::string(name) : fmt::format("{:?}", name));
}

}  // namespace shoal::launch
