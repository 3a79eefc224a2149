#include "trainer/data/formats/text_buffer.h"

#include <utility>

namespace shoal::data {
namespace {

void refuse_unless_text(const Path& path, std::string_view start) {
  const auto refuse = [&](bool found, std::string_view cause) {
    if (found) throw InputError("{} {}", path.string(), cause);
  };
  start = start.substr(0, 256);
  const bool alternate_zeros = start.size() >= 4 && (start[0] == 0) != (start[1] == 0) &&
                               (start[0] == 0) == (start[2] == 0) &&
                               (start[1] == 0) == (start[3] == 0);
  refuse(start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") || alternate_zeros,
         "looks like UTF-16; save it as UTF-8");
  refuse(start.starts_with("PAR1\x15"), "is a Parquet file; end its name with .parquet");
  refuse(start.starts_with("ARROW1"), "is an Arrow file; end its name with .arrow");
  refuse(start.starts_with("\x93NUMPY"), "is a NumPy array; end its name with .npy");
  refuse(start.starts_with("\x1f\x8b"), "is compressed with gzip; end its name with .gz");
  refuse(start.starts_with("\x28\xb5\x2f\xfd"), "is compressed with zstd; end its name with .zst");
  refuse(start.starts_with("PK\x03\x04"), "is a zip file; if it holds arrays, name it .npz");
  refuse(start.find('\0') != start.npos,
         "has NUL bytes, so it is not text; remove them, or end its name as its format's should");
}

}  // namespace

TextBuffer::TextBuffer(const Path& path, const CacheFiles* cache)
    : path_(path), stream_(path), index_(cache, stream_.compressed()) {
  read_more();
  refuse_unless_text(path, buffer_);
  if (buffer_.starts_with(kUtf8Mark)) start_ = kUtf8Mark.size();
}

void TextBuffer::read_more() {
  buffer_.erase(0, start_);
  dropped_ += std::exchange(start_, 0);
  const std::string_view piece = stream_.read_into(buffer_);
  at_end_ = piece.empty();
  index_.spool(piece);
}

void TextBuffer::fail(std::string_view cause) const {
  throw InputError("{}: {}", describe_line(path_, offset()), cause);
}

}  // namespace shoal::data
