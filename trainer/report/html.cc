#include "trainer/report/html.h"

#include <absl/strings/str_replace.h>
#include <fmt/chrono.h>

#include <array>
#include <cmath>

namespace shoal::reporting {

std::string escaped(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

Html section(std::string_view id, std::string_view title, const Html& body) {
  if (body.empty()) return {};
  return markup("<section id=\"{}\">\n<h2>{}</h2>\n{}</section>\n", id, title, body);
}

Html remark(std::string_view text) { return markup("<p class=\"remark\">{}</p>\n", text); }

Html number_table(const std::vector<std::string>& heads,
                  const std::vector<std::vector<std::string>>& rows) {
  Html head;
  for (const std::string& text : heads) head += markup("<th>{}</th>", text);
  Html body;
  for (const std::vector<std::string>& row : rows) {
    Html cells;
    for (const std::string& text : row) cells += markup("<td>{}</td>", text);
    body += markup("<tr>{}</tr>\n", cells);
  }
  return markup(
      "<div class=\"card\"><table class=\"numbers\"><thead><tr>{}</tr></thead>\n"
      "<tbody>{}</tbody></table></div>\n",
      head, body);
}

std::string count_text(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string count_text(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string compact_text(double value, int digits) {
  constexpr std::array kUnits{"", "k", "M", "B", "T"};
  const double rounds_up = 1000 - 500 / std::pow(10, digits);
  size_t unit = 0;
  while (std::abs(value) >= rounds_up && std::abs(value) < 1e15 * 0.999) {
    value /= 1000;
    ++unit;
  }
  return fmt::format("{:.{}g}{}", value, digits, kUnits.at(unit));
}

std::string metric_text(double value) {
  if (!std::isfinite(value)) return "not finite";
  const double size = std::abs(value);
  if (size >= 1000 && size < 1e9) return fmt::format("{:.0f}", value);
  return fmt::format("{:#.4g}", value);
}

std::string seconds_text(double seconds) {
  if (seconds < 0.9995e-3) return fmt::format("{:.{}f} µs", seconds * 1e6, seconds < 1e-5 ? 1 : 0);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string time_text(int64_t seconds_since_1970) {
  return fmt::format("{:%F %T} UTC",
                     std::chrono::sys_seconds(std::chrono::seconds(seconds_since_1970)));
}

}  // namespace shoal::reporting
