#pragma once

#include "trainer/data/formats/text_buffer.h"

namespace shoal::data {

// Cuts a text file into the records of csv_fields.h. It starts with some dozens of lines ahead, or
// more. Throws InputError.
class RecordReader : public TextBuffer {
 public:
  RecordReader(const Path& path, const CacheFiles* cache);

  // The next record with its line end, perhaps a blank line; empty at the end of the file. It is
  // valid until `peek` follows `skip`.
  std::string_view peek(char delimiter);
};

}  // namespace shoal::data
