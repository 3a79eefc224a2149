#include "launch/init/number_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "worker/features/text.h"

namespace shoal::init {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr auto kUnitSigns = std::to_array<std::string_view>(
    {"US$", "R$", "A$", "C$", "$",  "€",   "£",   "¥",   "￥",  "₹", "₩",
     "₽",   "₺",  "₪",  "zł", "kr", "USD", "EUR", "GBP", "CHF", "%"});
// What some locales put between thousands.
constexpr auto kOtherGroupMarks = std::to_array<std::string_view>({"\u00a0", "\u202f", "’"});

bool replace_all(std::string& text, const auto& parts, std::string_view replacement) {
  bool has_any = false;
  for (const std::string_view part : parts) {
    for (size_t at = text.find(part); at != text.npos; at = text.find(part, at)) {
      text.replace(at, part.size(), replacement);
      has_any = true;
    }
  }
  return has_any;
}

bool has_no_other_than_digits(std::string_view text) {
  return text.find_first_not_of(kDecimalDigits) == text.npos;
}

// Digits in groups of three, or of two before the last as in India, and perhaps a fraction.
bool is_grouped(std::string_view text, char mark, char point) {
  const std::string_view whole = text.substr(0, text.find(point));
  if (whole != text && !has_no_other_than_digits(text.substr(whole.size() + 1))) return false;
  if (has_no_other_than_digits(whole)) return true;
  return std::ranges::all_of(std::views::split(whole, mark), [&](const auto& range) {
    const std::string_view group(range.begin(), range.end());
    const size_t fewest = group.begin() == whole.begin()              ? 1
                          : group.end() != whole.end() && mark == ',' ? 2
                                                                      : 3;
    return has_no_other_than_digits(group) && group.size() >= fewest && group.size() <= 3;
  });
}

// "101 102 103" is as likely a list.
bool may_be_ids(std::string_view text) {
  return std::ranges::all_of(std::views::split(text, ' '), [](const auto& range) {
    const std::string_view item(range.begin(), range.end());
    return item.size() == 3 && item[0] != '0' && has_no_other_than_digits(item);
  });
}

}  // namespace

std::optional<double> read_number(std::string_view text) {
  if (const std::optional<double> number = parse_number(text)) {
    return std::isinf(static_cast<float>(*number)) ? std::nullopt : number;
  }
  if (const std::optional<bool> truth = parse_boolean(text)) return *truth ? 1 : 0;
  return std::nullopt;
}

bool is_formatted_number(std::string_view text) {
  constexpr size_t kLongestNumber = 40;
  constexpr std::string_view kAround = " '()+-";
  if (text.size() > kLongestNumber || parse_number(text)) return false;
  std::string bare(text);
  const bool has_sign = replace_all(bare, kUnitSigns, " ");
  replace_all(bare, kOtherGroupMarks, "'");
  bare.erase(0, bare.find_first_not_of(kAround));
  bare.erase(bare.find_last_not_of(kAround) + 1);
  if (bare.find_first_of(kDecimalDigits) == bare.npos) return false;
  if (parse_number(bare)) return has_sign;
  constexpr auto kStyles = std::to_array<std::string_view>({",.", ".,", "'.", "',", " .", " ,"});
  return std::ranges::any_of(kStyles, [&](auto it) { return is_grouped(bare, it[0], it[1]); });
}

bool are_formatted_numbers(const std::unordered_set<std::string_view>& cells) {
  int64_t numbers = 0;
  int64_t with_digits = 0;
  bool is_any_formatted = false;
  for (const std::string_view cell : cells) {
    if (cell.find_first_of(kDecimalDigits) == cell.npos) continue;
    ++with_digits;
    const bool is_formatted = is_formatted_number(cell);
    if (is_formatted || parse_number(cell)) ++numbers;
    is_any_formatted |= is_formatted && !may_be_ids(cell);
  }
  // A few words and slips of the hand do not make the rest something else.
  return is_any_formatted && numbers * 2 >= std::ssize(cells) && numbers * 20 >= with_digits * 19;
}

}  // namespace shoal::init
