#include "worker/features/text.h"

#include "common/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace shoal {
namespace {

bool spells_missing(std::string_view text) {
  constexpr std::string_view kSpellings[] = {"na",   "n/a",    "#n/a", "<na>", "#na", "n.a.",
                                             "null", "(null)", "\\n",  "?",    "."};
  return text == "None" ||
         (text.size() <= 6 && std::ranges::count(kSpellings, lower_case(text)) > 0);
}

// std::from_chars takes no plus sign.
std::string_view without_plus(std::string_view text) {
  return text.size() > 1 && text[0] == '+' && text[1] != '-' ? text.substr(1) : text;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::optional<double> parse_number(std::string_view text) {
  text = without_plus(trimmed(text));
  if (text.empty()) return NAN;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end == text.data() + text.size()) {
    // Only strtod tells a value too small for a double from one too large.
    return error == std::errc() ? value : std::strtod(std::string(text).c_str(), nullptr);
  }
  if (spells_missing(text)) return NAN;
  return std::nullopt;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  text = without_plus(trimmed(text));
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return std::nullopt;
  const std::string_view rest = text.substr(end - text.data());
  if (rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == rest.npos)) return value;
  return std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "true" || word == "false") return word == "true";
  return std::nullopt;
}

void split_list(std::string_view list, std::string_view separator, int64_t length,
                std::vector<std::string_view>& items) {
  items.clear();
  while (!list.empty()) {
    const size_t end = std::min(list.find(separator), list.size());
    const std::string_view item = trimmed(list.substr(0, end));
    if (!item.empty()) items.push_back(item);
    list.remove_prefix(std::min(end + separator.size(), list.size()));
  }
  if (std::ssize(items) > length) items.erase(items.begin(), items.end() - length);
}

bool is_utf8(std::string_view text) {
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  constexpr uint64_t kHighBits = 0x8080808080808080;
  for (size_t at = 0; at < text.size();) {
    if (uint64_t words[2]; at + sizeof(words) <= text.size()) {
      std::memcpy(words, text.data() + at, sizeof(words));
      if (((words[0] | words[1]) & kHighBits) == 0) {
        at += sizeof(words);
        continue;
      }
    }
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int bytes = std::countl_one(lead);
    if (bytes == 0) continue;
    if (bytes == 1 || bytes > 4 || at + bytes - 1 > text.size()) return false;
    uint32_t code = lead & (0x7f >> bytes);
    for (int i = 1; i < bytes; ++i, ++at) {
      if ((text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    if (code < kSmallest[bytes] || code > 0x10ffff || (code >> 11) == 0x1b) return false;
  }
  return true;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kMaxBytes = 60;
  const std::string escaped = fmt::format("{:?}", text.substr(0, kMaxBytes));
  return fmt::format("'{}{}'", escaped.substr(1, escaped.size() - 2),
                     text.size() > kMaxBytes ? "..." : "");
}

std::string some_of(std::vector<std::string> texts, size_t most) {
  for (std::string& text : texts) text = in_quotes(text);
  return first_of(texts, most);
}

}  // namespace shoal
