#pragma once

#include <optional>
#include <string_view>
#include <unordered_set>

namespace shoal::init {

// As an input of numbers reads it: "true" is 1, a gap is NaN, and a word or an infinity is nothing.
std::optional<double> read_number(std::string_view text);

// Such as "$3,423.49", "12.5%" or "1 234,5", which a job cannot read as a number.
bool is_formatted_number(std::string_view text);

// Whether a column's distinct cells are numbers, at least some of them formatted.
bool are_formatted_numbers(const std::unordered_set<std::string_view>& cells);

}  // namespace shoal::init
