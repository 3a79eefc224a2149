#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trainer/data/text_stream.h"

namespace shoal::data {

// Whether `c` may appear in a line that counts as blank.
inline bool is_blank(char c, char delimiter) {
  return c == '\n' || c == '\r' || c == ' ' || (c == '\t' && delimiter != '\t');
}

// Cuts a text file into records: lines, except that a quoted field may hold line ends. Arrow then
// splits those into fields, but it cannot say where each began. Throws InputError.
class RecordReader {
 public:
  // Appends the decompressed bytes of a compressed file to `spool`, unless that is null.
  RecordReader(const Path& path, File* spool);

  bool compressed() const { return stream_.compressed(); }
  char delimiter() const { return delimiter_; }

  // The next record with its line end, perhaps a blank line; empty at the end of the file. It is
  // valid until `peek` follows `skip`.
  std::string_view peek();
  void skip(std::string_view record) { start_ += record.size(); }
  // Of the next record in the decompressed file.
  uint64_t offset() const { return dropped_ + start_; }

 private:
  void read_more();
  std::optional<size_t> record_size(std::string_view text) const;
  [[noreturn]] void fail_open_quote() const;

  Path path_;
  TextStream stream_;
  File* spool_;
  char delimiter_ = ',';
  std::string buffer_;
  size_t start_ = 0;
  uint64_t dropped_ = 0;
  bool at_end_ = false;
};

}  // namespace shoal::data
