#include "trainer/data/column_request.h"

#include <algorithm>

#include "common/error.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr size_t kColumnsListed = 60;

}  // namespace

std::string loose_name(std::string_view name) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string loose = lower_case(name);
  for (size_t at = loose.find(kNoBreakSpace); at != loose.npos; at = loose.find(kNoBreakSpace)) {
    loose.erase(at, kNoBreakSpace.size());
  }
  std::erase_if(loose, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  return loose;
}

bool ColumnRequest::Wanted::accepts(std::string_view present) const {
  return present == name || (!exact && loose_name(present) == loose_name(name));
}

void ColumnRequest::add(const std::string& name, const std::string& purpose, Use use) {
  const auto known = std::ranges::find(columns, name, &Wanted::name);
  if (known != columns.end()) {
    if (use == Use::kNumber) known->use = use;
    return;
  }
  Wanted column{name, purpose, use};
  const auto [first, is_new] = first_by_loose_name.emplace(loose_name(name), columns.size());
  if (!is_new) columns[first->second].exact = column.exact = true;
  columns.push_back(std::move(column));
}

bool is_among(const ColumnRequest::Wanted& column, const std::vector<std::string>& present) {
  return std::ranges::any_of(present,
                             [&](const std::string& name) { return column.accepts(name); });
}

size_t ColumnRequest::find(const Wanted& column, const std::vector<std::string>& present,
                           const Path& path, std::string_view hint) {
  const auto count = std::ranges::count(present, column.name);
  if (count > 1) {
    throw InputError("{} has {} columns named '{}', which {} needs; remove or rename the duplicate",
                     path.string(), count, column.name, column.purpose);
  }
  if (count == 1) return std::ranges::find(present, column.name) - present.begin();

  std::vector<std::string> alike;
  std::ranges::copy_if(present, std::back_inserter(alike),
                       [&](const std::string& name) { return column.accepts(name); });
  if (alike.empty()) {
    throw InputError("{} has no column '{}', which {} needs; it has {}{}", path.string(),
                     column.name, column.purpose, some_of(present, kColumnsListed), hint);
  }
  if (alike.size() > 1) {
    throw InputError("{} has {} columns that could be '{}', which {} needs: {}; rename one",
                     path.string(), alike.size(), column.name, column.purpose, some_of(alike));
  }
  return std::ranges::find(present, alike[0]) - present.begin();
}

std::vector<ColumnRequest::Wanted> ColumnRequest::wanted_among(
    const std::vector<std::string>& present) const {
  if (!every_column) return columns;
  std::vector<Wanted> all;
  all.reserve(present.size());
  for (const std::string& name : present) {
    if (!name.empty()) all.push_back({name, "a look at the file", Use::kUnknown});
  }
  return all;
}

}  // namespace shoal::data
