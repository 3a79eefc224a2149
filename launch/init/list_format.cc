#include "launch/init/list_format.h"

#include <vector>

#include "launch/init/number_format.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

constexpr int64_t kFewestSentences = 50;

// Names and addresses have commas and spaces too, but their parts seldom recur. A date with its
// time has two parts.
bool are_lists(const ListFormat& format, int64_t cells) {
  if (format.separator == "|") return true;
  if (format.numbers.gaps == 0 && (!format.numbers.are_integers || format.longest > 3)) return true;
  if (format.items < 2 * format.distinct_items) return false;
  return format.separator != " " || (cells >= kFewestSentences && format.items > 2 * cells);
}

}  // namespace

ListFormat measure_lists(const std::unordered_set<std::string_view>& cells,
                         std::string_view separator) {
  ListFormat format{std::string(separator)};
  std::vector<int64_t> lengths;
  lengths.reserve(cells.size());
  std::unordered_set<std::string_view> distinct;
  std::vector<std::string_view> items;
  for (const std::string_view cell : cells) {
    split_list(cell, separator, INT32_MAX, items);
    lengths.push_back(std::ssize(items));
    format.items += std::ssize(items);
    for (const std::string_view item : items) {
      distinct.insert(item);
      format.numbers.add(read_number(item).value_or(NAN));
      format.has_booleans = format.has_booleans || parse_boolean(item).has_value();
    }
  }
  std::ranges::sort(lengths);
  format.shortest = lengths.front();
  format.usual = std::max<int64_t>(lengths[lengths.size() * 99 / 100], 1);
  format.longest = std::max<int64_t>(lengths.back(), 1);
  format.distinct_items = std::ssize(distinct);
  return format;
}

std::optional<ListFormat> find_list_format(const std::unordered_set<std::string_view>& cells) {
  if (are_formatted_numbers(cells)) return std::nullopt;
  for (const std::string_view separator : {"|", ";", ",", " "}) {
    const auto is_split = [&](std::string_view cell) { return cell.find(separator) != cell.npos; };
    if (std::ranges::count_if(cells, is_split) * 5 < std::ssize(cells)) continue;
    ListFormat format = measure_lists(cells, separator);
    if (are_lists(format, std::ssize(cells))) return format;
  }
  return std::nullopt;
}

}  // namespace shoal::init
