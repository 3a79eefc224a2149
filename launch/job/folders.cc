#include "launch/job/folders.h"

namespace shoal::launch {

Path resolve_path(const Path& folder, const Path& path) {
  Path joined = folder / path;
  const Path name = joined.filename();
  const bool named = !name.empty() && name != "." && name != "..";
  std::error_code error;
  Path resolved = std::filesystem::weakly_canonical(named ? joined.parent_path() : joined, error);
  if (error) return joined;
  if (named) return resolved / name;
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

Path Folders::path(const Value& value) const {
  return resolve_path(value.setting > 0 ? current : job, value.non_empty_text());
}

std::vector<Path> Folders::paths(const Value& value) const {
  std::vector<Path> result;
  for (const Value& item : value.one_or_more()) result.push_back(path(item));
  return result;
}

}  // namespace shoal::launch
