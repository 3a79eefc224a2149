#include "launch/commands/status_text.h"

#include "common/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

namespace shoal::launch {
namespace {

using nlohmann::ordered_json;

std::string cell_text(const std::string& key, const ordered_json& value) {
  if (value.is_null() || value == "" || (key == "rank" && value == -1)) return "-";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number() && key.find("bytes") != std::string::npos) {
    return bytes_text(value.get<int64_t>());
  }
  if (value.is_number_float()) return fmt::format("{:.3g}", value.get<double>());
  return value.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

// The first item gives the columns. Numbers keep to the right.
std::string table_text(const ordered_json& items) {
  if (items.empty() || !items[0].is_object()) return "";
  std::vector<std::string> lines(items.size() + 1);
  for (const auto& [key, first] : items[0].items()) {
    std::vector<std::string> cells(lines.size(), key);
    for (size_t i = 0; i < items.size(); ++i) {
      cells[i + 1] = items[i].contains(key) ? cell_text(key, items[i][key]) : "-";
    }
    const size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (size_t i = 0; i < lines.size(); ++i) {
      lines[i] += first.is_number() ? fmt::format("  {:>{}}", cells[i], width)
                                    : fmt::format("  {:<{}}", cells[i], width);
    }
  }
  std::string text;
  for (const std::string& line : lines) {
    text.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

// The processes repeat the members, and "servers: 0" would mislead when they have not answered.
bool is_left_out(const std::string& list, const ordered_json& report) {
  if (list == "processes") return report.contains("members");
  return list != "members" && report.contains("servers_error");
}

}  // namespace

std::string status_text(const ordered_json& report) {
  std::string text;
  std::string tables;
  for (const auto& [key, value] : report.items()) {
    if (!value.is_array()) {
      text += fmt::format("{}: {}\n", key, cell_text(key, value));
    } else if (!is_left_out(key, report)) {
      tables += fmt::format("\n{}: {}\n{}", key, value.size(), table_text(value));
    }
  }
  return text + tables;
}

}  // namespace shoal::launch
