#include "trainer/data/column_request.h"

#include <algorithm>

#include "common/error.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

std::string list_of(const std::vector<std::string>& names) {
  constexpr size_t kMaxListed = 60;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListed); ++i) {
    list += (i > 0 ? ", " : "") + in_quotes(names[i]);
  }
  if (names.size() > kMaxListed) list += fmt::format(" and {} more", names.size() - kMaxListed);
  return names.empty() ? "none" : list;
}

}  // namespace

void ColumnRequest::add(const std::string& name, const std::string& purpose) {
  if (std::ranges::count(columns, name, &Wanted::name) == 0) columns.push_back({name, purpose});
}

size_t ColumnRequest::find(const Wanted& column, const std::vector<std::string>& present,
                           const Path& path, std::string_view hint) {
  const auto count = std::ranges::count(present, column.name);
  if (count == 0) {
    throw InputError("{} has no column '{}', which {} needs; it has {}{}", path.string(),
                     column.name, column.purpose, list_of(present), hint);
  }
  if (count > 1) {
    throw InputError("{} has {} columns named '{}', which {} needs; remove or rename the duplicate",
                     path.string(), count, column.name, column.purpose);
  }
  return std::ranges::find(present, column.name) - present.begin();
}

std::vector<ColumnRequest::Wanted> ColumnRequest::wanted_among(
    const std::vector<std::string>& present) const {
  if (!every_column) return columns;
  std::vector<Wanted> all;
  all.reserve(present.size());
  for (const std::string& name : present) all.push_back({name, "a look at the file"});
  return all;
}

}  // namespace shoal::data
