#pragma once

#include <string>
#include <string_view>

#include "trainer/data/formats/text_buffer.h"

namespace shoal::data {

// What the formats with one row a line share. Blank lines, and those that start with #, are not
// rows.

// Goes through the rows of a text file. Throws InputError.
class LineReader {
 public:
  // With `cache`, the text of a compressed file goes to the spool.
  explicit LineReader(const Path& path, const CacheFiles* cache = nullptr) : text_(path, cache) {}

  // The next row without its line end, or empty after the last. Valid until the next call.
  std::string_view next();
  // Of that row in the decompressed file, or of the file's end.
  uint64_t offset() const { return text_.offset(); }
  RowIndexWriter& index() { return text_.index(); }
  const RowIndexWriter& index() const { return text_.index(); }

 private:
  TextBuffer text_;
  size_t line_bytes_ = 0;  // Of the row that `next` gave, which is still ahead.
};

// Without spaces at either end, or the line end.
std::string_view line_of(RowRef row);

class LineFormat : public Format {
 public:
  std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                const CacheFiles* cache) const final;
  Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
             std::pmr::memory_resource& arena) const final;
  std::string describe(const Path& path, RowRef row) const final;

 private:
  // For a file that has rows.
  virtual Layout find_layout(const Path& path, const ColumnRequest& request) const = 0;
};

}  // namespace shoal::data
