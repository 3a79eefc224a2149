#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::reporting {

// Markup. Text becomes it only through `markup`, which escapes it.
struct Html {
  std::string source;

  bool empty() const { return source.empty(); }
  Html& operator+=(const Html& more) {
    source += more.source;
    return *this;
  }
};

std::string escaped(std::string_view text);
inline const std::string& escaped(const Html& html) { return html.source; }

// Puts each part in the place of a "{}".
template <typename... Parts>
Html markup(fmt::format_string<decltype(escaped(std::declval<Parts>()))...> pattern,
            const Parts&... parts) {
  return {fmt::format(pattern, escaped(parts)...)};
}

// Empty if `body` is.
Html section(std::string_view id, std::string_view title, const Html& body);
Html remark(std::string_view text);
// The first column is text, and the others are aligned as numbers.
Html number_table(const std::vector<std::string>& heads,
                  const std::vector<std::vector<std::string>>& rows);

std::string count_text(int64_t count);                         // "1,234,567"
std::string count_text(int64_t count, std::string_view noun);  // "1 row", "2 rows"
std::string compact_text(double value, int digits = 3);        // "1.23M"
std::string metric_text(double value);                         // "0.9123"
std::string seconds_text(double seconds);                      // "12.3 ms", "2 h 5 min"
std::string time_text(int64_t seconds_since_1970);

}  // namespace shoal::reporting
