#pragma once

#include <string>
#include <string_view>

#include "trainer/data/formats/indexed_rows.h"
#include "trainer/data/formats/text_stream.h"

namespace shoal::data {

inline constexpr size_t kMaxRowBytes = 16 << 20;

// The part of a text file that has been read and not yet passed, without a byte-order mark. Throws
// InputError, also for a file that is not UTF-8 text.
class TextBuffer {
 public:
  // With `cache`, the text of a compressed file goes to the spool.
  TextBuffer(const Path& path, const CacheFiles* cache);

  RowIndexWriter& index() { return index_; }
  const RowIndexWriter& index() const { return index_; }

  // The text from `offset` on, valid until `read_more`.
  std::string_view ahead() const { return std::string_view(buffer_).substr(start_); }
  bool has_read_all() const { return at_end_; }
  void read_more();
  void skip(size_t bytes) { start_ += bytes; }
  // In the decompressed file.
  uint64_t offset() const { return dropped_ + start_; }
  // Names the line at `offset`.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  Path path_;
  TextStream stream_;
  RowIndexWriter index_;
  std::string buffer_;
  size_t start_ = 0;
  uint64_t dropped_ = 0;
  bool at_end_ = false;
};

}  // namespace shoal::data
