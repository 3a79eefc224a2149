#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/file.h"

namespace shoal::data {

// The files that each file, glob or folder stands for, sorted by path within each. Throws
// InputError for one that gives no file, or a file in a format that Shoal does not read. Of a pair
// of arrays (see array_files.h) only the first is listed, and its times and digest cover both.
std::vector<Path> list_files(const std::vector<Path>& patterns);
// The same for one pattern, which may give no file, or any.
std::vector<Path> list_matches(const Path& pattern);

// Such as .DS_Store, Spark's _SUCCESS, or a README. A folder does not stand for these.
bool is_side_file(const Path& path);

// What the file system says of a file. While it stays the same, so does the content.
struct FileStamp {
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;

  static FileStamp of(const File& file);
  // False while another write could still fall within the same tick of the file system's clock.
  bool settled() const;
  bool operator==(const FileStamp&) const = default;
};

// 128 bits, in hexadecimal.
std::string digest_of(std::string_view bytes);
std::string digest_of(const File& file);

}  // namespace shoal::data
