#include "ps/table_options.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.h"

namespace shoal::ps {
namespace {

using Choices = std::array<std::string_view, 3>;
constexpr Choices kEvictionNames = {"none", "oldest", "rarest"};
constexpr Choices kStorageNames = {"float32", "float16", "bfloat16"};

struct CountOption {
  std::string_view name;
  int64_t TableOptions::* field;
  int64_t most;
};

constexpr std::array<CountOption, 4> kCountOptions = {{
    {"admit_after", &TableOptions::admit_after, 1'000'000'000},
    {"max_age", &TableOptions::max_age, 1'000'000'000},
    {"max_rows", &TableOptions::max_rows, INT64_MAX},
    {"max_bytes", &TableOptions::max_bytes, INT64_MAX},
}};

int64_t read_count(const CountOption& option, const TableOption& value) {
  const auto* count = std::get_if<int64_t>(&value);
  if (count == nullptr || *count < 1) {
    throw InputError("table option '{}' must be a whole number of at least 1", option.name);
  }
  if (*count > option.most) {
    throw InputError("table option '{}' must be at most {}", option.name, option.most);
  }
  return *count;
}

template <typename Enum>
Enum read_choice(std::string_view name, const TableOption& value, const Choices& choices) {
  const auto* text = std::get_if<std::string>(&value);
  const auto found = text != nullptr ? std::ranges::find(choices, *text) : choices.end();
  if (found == choices.end()) {
    throw InputError(R"(table option '{}' must be one of "{}")", name,
                     fmt::join(choices, R"(", ")"));
  }
  return static_cast<Enum>(found - choices.begin());
}

}  // namespace

TableOptions make_table_options(const NamedTableOptions& named, TableOptions base) {
  for (const auto& [name, value] : named) {
    const auto count = std::ranges::find(kCountOptions, name, &CountOption::name);
    if (count != kCountOptions.end()) {
      base.*count->field = read_count(*count, value);
    } else if (name == "evict") {
      base.evict = read_choice<Eviction>(name, value, kEvictionNames);
    } else if (name == "storage") {
      base.storage = read_choice<RowStorage>(name, value, kStorageNames);
    } else {
      throw InputError("a table has no option '{}'; it has {}", name,
                       fmt::join(kTableOptionNames, ", "));
    }
  }
  return base;
}

NamedTableOptions named_options(const TableOptions& options) {
  const TableOptions defaults;
  NamedTableOptions named;
  for (const auto& [name, field, most] : kCountOptions) {
    if (options.*field != defaults.*field) named.emplace(name, options.*field);
  }
  if (options.evict != defaults.evict) named["evict"] = std::string(format_as(options.evict));
  if (options.storage != defaults.storage) {
    named["storage"] = std::string(format_as(options.storage));
  }
  return named;
}

std::string_view format_as(Eviction eviction) {
  return kEvictionNames.at(static_cast<size_t>(eviction));
}

std::string_view format_as(RowStorage storage) {
  return kStorageNames.at(static_cast<size_t>(storage));
}

}  // namespace shoal::ps
