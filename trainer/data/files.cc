#include "trainer/data/files.h"

#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <set>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "trainer/data/format.h"
#include "trainer/data/formats/array_files.h"

namespace shoal::data {
namespace {

namespace fs = std::filesystem;

void add_files(const Path& path, std::vector<std::string>& files) {
  if (!fs::is_directory(path)) {
    files.push_back(path.string());
    return;
  }
  std::error_code error;
  const fs::directory_iterator entries(path, error);
  // Old folders may be cleared away under a job that follows its data.
  if (error && error != std::errc::no_such_file_or_directory) {
    throw fs::filesystem_error("", path, error);
  }
  for (const fs::directory_entry& entry : entries) {
    if (!is_side_file(entry.path())) add_files(entry.path(), files);
  }
}

std::vector<Path> matches_of(const Path& pattern) {
  if (fs::exists(pattern)) return {pattern};
  // Folders that exist are taken literally: the project's own may have a bracket in its name.
  Path folder = pattern.parent_path();
  while (folder.has_relative_path() && !fs::exists(folder)) folder = folder.parent_path();
  const std::string rest = pattern.string().substr(folder.string().size());
  if (rest.find_first_of("*?[") == std::string::npos) {
    throw InputError("cannot read {}: there is no such file or folder", pattern.string());
  }
  if (rest.find("**") != std::string::npos) {
    throw InputError("{}: ** is not supported; a folder's name stands for all files under it",
                     pattern.string());
  }
  std::string escaped;
  for (const char c : folder.string()) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  if (::glob((escaped + rest).c_str(), GLOB_NOSORT, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

std::vector<Path> files_of(const Path& pattern) {
  std::vector<std::string> files;
  try {
    for (const Path& match : matches_of(pattern)) add_files(match, files);
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  std::ranges::sort(files);
  return {files.begin(), files.end()};
}

// Downloaders of MNIST leave each file both packed and unpacked.
void refuse_unpacked_copies(const std::vector<Path>& files) {
  const std::set<Path> listed(files.begin(), files.end());
  for (const Path& path : files) {
    if (!is_array_file(path) || extensions_of(path).compression.empty()) continue;
    if (!listed.contains(Path(path).replace_extension())) continue;
    throw InputError("{} is among the data both compressed and not; name only one of the two",
                     Path(path).replace_extension().string());
  }
}

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::string in_hexadecimal(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

bool is_side_file(const Path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name.starts_with('_') || name.starts_with("README") ||
         name.starts_with("LICENSE") || name.ends_with(".md");
}

std::vector<Path> list_matches(const Path& pattern) {
  std::vector<Path> files = files_of(pattern);
  // The file that they label stands for them, even if it has yet to arrive.
  std::erase_if(files, is_label_array);
  return files;
}

std::vector<Path> list_files(const std::vector<Path>& patterns) {
  std::vector<Path> all;
  for (const Path& pattern : patterns) {
    const std::vector<Path> files = files_of(pattern);
    if (files.empty()) throw InputError("{} matches no data file", pattern.string());
    all.insert(all.end(), files.begin(), files.end());
  }
  std::set<Path> labels;
  for (const Path& path : all) {
    if (const auto label_file = label_array_of(path)) labels.insert(label_file->lexically_normal());
  }
  std::erase_if(all, [&](const Path& path) { return labels.contains(path.lexically_normal()); });
  refuse_unpacked_copies(all);
  for (const Path& path : all) format_of(path);
  return all;
}

FileStamp FileStamp::of(const File& file) {
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) {
    throw IoError("cannot read {}: {}", file.path().string(), last_system_error());
  }
  FileStamp stamp{static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
                  nanoseconds(status.st_ctim)};
  if (const auto labels = label_array_of(file.path())) {
    const FileStamp other = of(File::open(*labels));
    stamp.modified_ns = std::max(stamp.modified_ns, other.modified_ns);
    stamp.changed_ns = std::max(stamp.changed_ns, other.changed_ns);
  }
  return stamp;
}

bool FileStamp::settled() const {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return now - std::chrono::nanoseconds(changed_ns) > std::chrono::seconds(2);
}

std::string digest_of(std::string_view bytes) {
  return in_hexadecimal(XXH3_128bits(bytes.data(), bytes.size()));
}

std::string digest_of(const File& file) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  const uint64_t size = file.size();
  std::vector<std::byte> buffer;
  for (uint64_t offset = 0; offset < size; offset += buffer.size()) {
    buffer.resize(std::min<uint64_t>(size - offset, 256 << 10));
    file.read_at(offset, buffer);
    XXH3_128bits_update(&state, buffer.data(), buffer.size());
  }
  if (const auto labels = label_array_of(file.path())) {
    const std::string other = digest_of(File::open(*labels));
    XXH3_128bits_update(&state, other.data(), other.size());
  }
  return in_hexadecimal(XXH3_128bits_digest(&state));
}

}  // namespace shoal::data
