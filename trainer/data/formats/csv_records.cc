#include "trainer/data/formats/csv_records.h"

#include <algorithm>

#include "trainer/data/formats/csv_fields.h"

namespace shoal::data {

RecordReader::RecordReader(const Path& path, const CacheFiles* cache) : TextBuffer(path, cache) {
  constexpr int64_t kLinesAhead = 64;
  // The second read tells whether the first was all.
  do {
    read_more();
  } while (!has_read_all() && ahead().size() <= kMaxRowBytes &&
           std::ranges::count(ahead(), '\n') + std::ranges::count(ahead(), '\r') < kLinesAhead);
}

std::string_view RecordReader::peek(char delimiter) {
  for (;; read_more()) {
    try {
      if (const auto size = record_size(ahead(), delimiter, has_read_all()))
        return ahead().substr(0, *size);
    } catch (const OpenQuote& error) {
      fail(error.what());
    }
    if (ahead().size() > kMaxRowBytes) {
      fail(
          fmt::format("the row is over {} MiB long; a quote may be left open", kMaxRowBytes >> 20));
    }
  }
}

}  // namespace shoal::data
