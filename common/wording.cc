#include "common/wording.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

namespace shoal {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string first_of(const std::vector<std::string>& items, size_t most) {
  if (items.empty()) return "none";
  return fmt::format("{}{}", fmt::join(std::span(items).first(std::min(items.size(), most)), ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

std::string bytes_text(int64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", value, unit == 0 ? 0 : 1, kUnits.at(unit));
}

}  // namespace shoal
