#include "ps/checkpoint/folder.h"

#include <fcntl.h>

#include <charconv>
#include <cstdio>
#include <map>

#include "common/error.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kComplete = "step-";
constexpr std::string_view kPartial = ".partial-";

// The N of a name that is exactly `prefix` and N.
std::optional<int64_t> number_after(std::string_view prefix, const Path& path) {
  const std::string name = path.filename().string();
  if (!name.starts_with(prefix)) return std::nullopt;
  int64_t number = -1;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + prefix.size(), end, number);
  return parsed.ptr == end && number >= 0 ? std::optional(number) : std::nullopt;
}

std::vector<Path> list(const Path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw IoError("cannot list {}: {}", folder.string(), error.message());
  }
  return {begin(entries), end(entries)};
}

std::map<int64_t, Path> checkpoints_by_version(const Path& folder) {
  std::map<int64_t, Path> found;
  for (const Path& path : list(folder)) {
    if (const auto version = number_after(kComplete, path)) found.emplace(*version, path);
  }
  return found;
}

}  // namespace

std::optional<Path> latest_checkpoint(const Path& folder) {
  const std::map<int64_t, Path> all = checkpoints_by_version(folder);
  return all.empty() ? std::nullopt : std::optional(all.rbegin()->second);
}

void keep_latest_checkpoints(const Path& folder, int64_t count) {
  for (auto all = checkpoints_by_version(folder); std::ssize(all) > count; all.erase(all.begin())) {
    const auto& [version, path] = *all.begin();
    rename_durably(path, folder / fmt::format("{}{}", kPartial, version));
  }
  remove_partial_checkpoints(folder);
}

void remove_partial_checkpoints(const Path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (number_after(kPartial, entry.path())) fs::remove_all(entry.path(), ignored);
  }
}

PendingCheckpoint::PendingCheckpoint(const Path& folder, int64_t version)
    : target_(folder / fmt::format("{}{}", kComplete, version)),
      path_(fs::absolute(folder) / fmt::format("{}{}", kPartial, version)) {
  make_directories(folder);
  remove_partial_checkpoints(folder);
  make_directories(path_);
}

PendingCheckpoint::~PendingCheckpoint() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Path PendingCheckpoint::commit(const Manifest& manifest) {
  write_manifest(path_, manifest);
  sync_directory(path_);
  std::error_code missing;
  if (!fs::exists(target_, missing)) {
    rename_durably(path_, target_);
    return target_;
  }
  // A swap, so that at no moment is the step without a checkpoint.
  if (::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
    const std::string cause = last_system_error();
    throw IoError("cannot replace {}: {}", target_.string(), cause);
  }
  sync_directory(path_.parent_path());
  return target_;
}

}  // namespace shoal::ps
