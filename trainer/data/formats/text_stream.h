#pragma once

#include <memory>
#include <string>

#include "common/file.h"

namespace arrow::util {
class Codec;
}
namespace arrow::io {
class InputStream;
}

namespace shoal::data {

inline constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

// A file's bytes in order, decompressed if its name ends in .gz or .zst. Throws InputError.
class TextStream {
 public:
  explicit TextStream(const Path& path);

  bool compressed() const { return compressed_; }
  // Appends the next piece to `buffer` and returns it; it is empty at the end.
  std::string_view read_into(std::string& buffer);

 private:
  Path path_;
  bool compressed_ = false;
  std::shared_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> stream_;
};

// "PATH line N" for the byte at `offset` of such a stream. It reads the file up to there, which
// spares the rows that have no fault from counting lines.
std::string describe_line(const Path& path, uint64_t offset);

}  // namespace shoal::data
