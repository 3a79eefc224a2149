#include "launch/job/document.h"

// toml++ asserts on some malformed keys just before it reports them as errors.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>
#include <optional>

#include "common/error.h"

namespace shoal::launch {
namespace {

using Type = Value::Type;

// The file's path, or a setting's flag and number.
struct Origin {
  std::string name;
  int setting = 0;
};

Value blank(const Origin& origin, std::string_view name, std::string key) {
  return {.name = std::string(name),
          .key = std::move(key),
          .place = origin.name,
          .setting = origin.setting};
}

Value convert(const toml::node& node, const Origin& origin, std::string_view name,
              const std::string& key) {
  Value value = blank(origin, name, key);
  if (origin.setting == 0 && !key.empty()) {
    value.place += fmt::format(":{}", node.source().begin.line);
  }
  if (const toml::table* table = node.as_table()) {
    // toml++ sorts keys, but the order of [parameters] tables has a meaning.
    std::vector<std::pair<std::string_view, const toml::node*>> entries;
    for (const auto& [item_name, item] : *table) entries.emplace_back(item_name.str(), &item);
    std::ranges::sort(entries, [](const auto& left, const auto& right) {
      return left.second->source().begin < right.second->source().begin;
    });
    for (const auto& [item_name, item] : entries) {
      value.items.push_back(convert(*item, origin, item_name, join_key(key, item_name)));
    }
  } else if (const toml::array* list = node.as_array()) {
    value.type = Type::kList;
    for (const toml::node& item : *list) value.items.push_back(convert(item, origin, name, key));
  } else if (const auto* flag = node.as_boolean()) {
    value.type = Type::kFlag;
    value.flag_value = flag->get();
  } else if (const auto* integer = node.as_integer()) {
    value.type = Type::kInteger;
    value.integer_value = integer->get();
  } else if (const auto* number = node.as_floating_point()) {
    value.type = Type::kNumber;
    value.number_value = number->get();
  } else if (const auto* text = node.as_string()) {
    value.type = Type::kText;
    value.text_value = text->get();
    if (value.text_value.find('\0') != std::string::npos) value.fail("must not hold a NUL");
  } else {
    value.type = Type::kDate;
  }
  return value;
}

// The one assignment in `text`, or nothing if that is not what it holds.
std::optional<toml::table> parse_assignment(const std::string& text) {
  try {
    toml::table table = toml::parse(text);
    if (table.size() == 1) return table;
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// The parts of the dotted key, and the value's text. A quoted key may itself hold a '='.
std::pair<std::vector<std::string>, std::string> split_assignment(const Setting& setting) {
  const std::string& text = setting.assignment;
  for (size_t end = text.find('='); end != std::string::npos; end = text.find('=', end + 1)) {
    const std::optional<toml::table> parsed = parse_assignment(text.substr(0, end) + "=0");
    if (!parsed) continue;
    std::vector<std::string> names;
    for (const toml::table* table = &*parsed; table != nullptr && !table->empty();
         table = table->cbegin()->second.as_table()) {
      names.emplace_back(table->cbegin()->first.str());
    }
    return {names, text.substr(end + 1)};
  }
  throw InputError("{}: expected KEY=VALUE, such as train.optimizer.lr=0.1", setting.flag);
}

Value parse_value(const std::string& text, bool literal, const Origin& origin, Value value) {
  const std::optional<toml::table> parsed = literal ? std::nullopt : parse_assignment("v=" + text);
  if (parsed) {
    value = convert(*parsed->get("v"), origin, value.name, value.key);
    if (value.type == Type::kText || value.type == Type::kList || value.type == Type::kTable) {
      return value;
    }
  } else if (!literal && text.find_first_of("[{\"'") == 0) {
    value.fail("the value is not valid TOML; text in a list or table needs quotes");
  } else {
    value.type = Type::kText;
  }
  value.text_value = text;
  return value;
}

void apply(const Setting& setting, int number, Value& top) {
  const Origin origin{setting.flag, number};
  const auto [names, text] = split_assignment(setting);
  Value* target = &top;
  for (const std::string& name : names) {
    if (target->type != Type::kTable) {
      throw InputError("{}: {} is not a table", setting.flag, target->key);
    }
    const auto found = std::ranges::find(target->items, name, &Value::name);
    target = found != target->items.end()
                 ? &*found
                 : &target->items.emplace_back(blank(origin, name, join_key(target->key, name)));
  }
  *target = parse_value(text, setting.literal, origin, blank(origin, target->name, target->key));
}

// What word processors, web pages and Windows do to a file, which the parser cannot know.
std::string_view hint_for_line(std::string_view text, size_t number) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "; save it as UTF-8, not UTF-16";
  for (; number > 1; --number) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  constexpr std::pair<std::string_view, std::string_view> kHints[] = {
      {"```", "; remove the code fence"},
      {"\u00a0", "; replace the no-break space with a plain one"},
      {"\u201d", "; replace the curly quotes with straight ones"},
      {"\u201c", "; replace the curly quotes with straight ones"},
      {"\u2018", "; replace the curly quotes with straight ones"},
      {"\\", "; text with backslashes goes in single quotes"}};
  for (const auto& [sign, hint] : kHints) {
    if (line.find(sign) != line.npos) return hint;
  }
  const size_t equals = line.find('=');
  const bool is_bare = equals != line.npos && line.find_first_of("\"'[{", equals) == line.npos;
  return is_bare ? "; text needs quotes, and a number has a decimal point and no unit" : "";
}

}  // namespace

Value parse_document(const JobSource& source) {
  Value top;
  try {
    top = convert(toml::parse(source.text), Origin{source.path}, "", "");
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const bool is_of_syntax = error.description().find("redefine") == std::string_view::npos;
    throw InputError("{}:{}: not valid TOML: {}{}", source.path, line, error.description(),
                     is_of_syntax ? hint_for_line(source.text, line) : "");
  }
  int number = 0;
  for (const Setting& setting : source.settings) apply(setting, ++number, top);
  return top;
}

}  // namespace shoal::launch
