#include "ps/store/available_memory.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace shoal::ps {
namespace {

struct CgroupFiles {
  std::string_view controller;  // As it stands before the path in /proc/self/cgroup.
  const char* mount;
  const char* limit;
  const char* usage;
  std::array<std::string_view, 2> cache;  // In memory.stat. The kernel drops it before it kills.
};

constexpr std::array<CgroupFiles, 2> kCgroupVersions = {{
    {"\n0::/",
     "sys/fs/cgroup",
     "memory.max",
     "memory.current",
     {"\nactive_file", "\ninactive_file"}},
    {":memory:/",
     "sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file", "\ntotal_inactive_file"}},
}};

// After a newline, so that every line begins with one. These files report no size, and may be
// missing.
std::string read_kernel_file(const Path& path) {
  std::ostringstream text;
  text << '\n' << std::ifstream(path).rdbuf();
  return std::move(text).str();
}

std::optional<std::string_view> rest_of_line(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  return text.substr(0, text.find('\n'));
}

std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  std::string_view line = rest_of_line(text, label).value_or("");
  while (line.starts_with(' ')) line.remove_prefix(1);
  int64_t number = 0;
  const auto result = std::from_chars(line.begin(), line.end(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

int64_t room_in_cgroup(const Path& folder, const CgroupFiles& files) {
  const auto limit = number_after(read_kernel_file(folder / files.limit), "\n");
  if (!limit) return INT64_MAX;
  int64_t used = number_after(read_kernel_file(folder / files.usage), "\n").value_or(0);
  const std::string statistics = read_kernel_file(folder / "memory.stat");
  for (const auto label : files.cache) used -= number_after(statistics, label).value_or(0);
  return *limit - std::clamp<int64_t>(used, 0, *limit);
}

}  // namespace

int64_t available_memory(const Path& root) {
  const auto kibibytes = number_after(read_kernel_file(root / "proc/meminfo"), "\nMemAvailable:");
  int64_t room = kibibytes ? *kibibytes * 1024 : INT64_MAX;
  const std::string groups = read_kernel_file(root / "proc/self/cgroup");
  for (const CgroupFiles& files : kCgroupVersions) {
    const auto group = rest_of_line(groups, files.controller);
    if (!group) continue;
    Path folder = root / files.mount;
    room = std::min(room, room_in_cgroup(folder, files));
    for (const Path& name : Path(*group)) {
      room = std::min(room, room_in_cgroup(folder /= name, files));
    }
  }
  return room;
}

}  // namespace shoal::ps
