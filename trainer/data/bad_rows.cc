#include "trainer/data/bad_rows.h"

#include <algorithm>

namespace shoal::data {
namespace {

// Naming a line means reading the file up to it.
constexpr int64_t kBadRowsLogged = 5;

// Each failure names one row. Halving the rest keeps many failures from each costing all the rows.
void sift_rows(std::span<const RowRef> rows, const RowCheck& check, std::vector<BadRow>& found) {
  if (rows.empty()) return;
  std::vector<RowRef> rest;
  try {
    check(rows);
  } catch (const RowError& error) {
    found.push_back({rows[error.row()], error.what()});
    rest.assign(rows.begin(), rows.end());
    rest.erase(rest.begin() + error.row());
  }
  sift_rows(std::span(rest).first(rest.size() / 2), check, found);
  sift_rows(std::span(rest).subspan(rest.size() / 2), check, found);
}

}  // namespace

std::vector<BadRow> find_bad_rows(std::span<const RowRef> rows, const RowCheck& check) {
  std::vector<BadRow> found;
  sift_rows(rows, check, found);
  std::ranges::sort(found, {}, [](const BadRow& bad) { return bad.row.index; });
  return found;
}

void BadRowAllowance::add(const Path& path, const BadRow& bad) {
  ++count_;
  if (count_ <= allowed_ && count_ > kBadRowsLogged) return;
  const std::string place = format_of(path).describe(path, bad.row);
  if (count_ > allowed_) {
    throw InputError("{}: {}; that is bad row {}, and data.max_bad_rows is {}", place, bad.cause,
                     count_, allowed_);
  }
  log_.warn("{}: {}; the row is left out", place, bad.cause);
}

}  // namespace shoal::data
