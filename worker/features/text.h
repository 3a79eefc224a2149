#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// Without the spaces and tabs at either end.
inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text);

// These three ignore spaces around the text. `parse_number` gives NaN for a usual spelling of a
// missing number, infinity for one too large, and nothing for a word.
std::optional<double> parse_number(std::string_view text);
// Exact. Takes "7" and "7.0", but not "7.5" or "7e0".
std::optional<int64_t> parse_integer(std::string_view text);
// "true" or "false", in any letter case.
std::optional<bool> parse_boolean(std::string_view text);

// Sets `items` to the last `length` non-empty items of a list.
void split_list(std::string_view list, std::string_view separator, int64_t length,
                std::vector<std::string_view>& items);

bool is_utf8(std::string_view text);

// In quotes for a message: on one line, and cut short when long.
std::string in_quotes(std::string_view text);
// The first few like that, and how many more there are.
std::string some_of(std::vector<std::string> texts, size_t most = 8);

}  // namespace shoal
