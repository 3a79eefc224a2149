#pragma once

#include <string>
#include <string_view>

#include "trainer/data/indexed_rows.h"
#include "trainer/data/text_stream.h"

namespace shoal::data {

// Cuts a text file into the records of csv_fields.h. Throws InputError.
class RecordReader {
 public:
  // With `cache`, the text of a compressed file goes to the spool.
  RecordReader(const Path& path, const CacheFiles* cache);

  RowIndexWriter& index() { return index_; }
  const RowIndexWriter& index() const { return index_; }

  // The text from `offset` on, as far as it has been read: at first, some dozens of lines or more.
  std::string_view ahead() const { return std::string_view(buffer_).substr(start_); }
  bool has_read_all() const { return at_end_; }

  // The next record with its line end, perhaps a blank line; empty at the end of the file. It is
  // valid until `peek` follows `skip`.
  std::string_view peek(char delimiter);
  void skip(size_t bytes) { start_ += bytes; }
  // Of the next record in the decompressed file.
  uint64_t offset() const { return dropped_ + start_; }

 private:
  void read_more();

  Path path_;
  TextStream stream_;
  RowIndexWriter index_;
  std::string buffer_;
  size_t start_ = 0;
  uint64_t dropped_ = 0;
  bool at_end_ = false;
};

}  // namespace shoal::data
