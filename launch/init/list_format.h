#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "launch/init/number_summary.h"

namespace shoal::init {

struct ListFormat {
  std::string separator;
  int64_t shortest = 0;
  int64_t usual = 0;  // A length that is enough for nearly all the lists.
  int64_t longest = 0;
  int64_t items = 0;
  int64_t distinct_items = 0;
  NumberSummary numbers;  // An item that is a word counts as a gap.
  bool has_booleans = false;
};

// `cells` must not be empty.
ListFormat measure_lists(const std::unordered_set<std::string_view>& cells,
                         std::string_view separator);

// How a column's distinct cells hold lists, if they do. Free text is a list of words.
std::optional<ListFormat> find_list_format(const std::unordered_set<std::string_view>& cells);

}  // namespace shoal::init
