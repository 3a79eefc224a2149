#include "trainer/data/csv_records.h"

#include <utility>

#include "trainer/data/format.h"

namespace shoal::data {
namespace {

constexpr size_t kMaxRecordBytes = 16 << 20;
constexpr size_t kNone = std::string_view::npos;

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
  refuse(start.starts_with("PAR1\x15"), "is a Parquet file, and those are not supported");
  refuse(start.starts_with("\x1f\x8b"), "is compressed with gzip; end its name with .gz");
  refuse(start.starts_with("\x28\xb5\x2f\xfd"), "is compressed with zstd; end its name with .zst");
  refuse(start.starts_with("PK\x03\x04"), "is a zip file; if it holds arrays, name it .npz");
  refuse(start.find('\0') != kNone, "is not text; use CSV, TSV or npz");
}

char choose_delimiter(const Path& path, std::string_view start) {
  const std::string extension = extensions_of(path).format;
  if (extension == ".csv") return ',';
  if (extension == ".tsv") return '\t';
  start.remove_prefix(std::min(start.find_first_not_of(" \r\n"), start.size()));
  return start.substr(0, start.find_first_of("\r\n")).find('\t') != kNone ? '\t' : ',';
}

}  // namespace

RecordReader::RecordReader(const Path& path, File* spool)
    : path_(path), stream_(path), spool_(stream_.compressed() ? spool : nullptr) {
  read_more();
  refuse_unless_text(path, buffer_);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (buffer_.starts_with(kByteOrderMark)) start_ = kByteOrderMark.size();
  delimiter_ = choose_delimiter(path, std::string_view(buffer_).substr(start_));
}

void RecordReader::read_more() {
  buffer_.erase(0, start_);
  dropped_ += std::exchange(start_, 0);
  const std::string_view piece = stream_.read_into(buffer_);
  at_end_ = piece.empty();
  if (spool_ != nullptr) spool_->write(piece);
}

std::string_view RecordReader::peek() {
  while (true) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    if (const auto size = record_size(rest)) return rest.substr(0, *size);
    if (rest.size() > kMaxRecordBytes) {
      throw InputError("{}: the row is over {} MiB long; a quote may be left open",
                       describe_line(path_, offset()), kMaxRecordBytes >> 20);
    }
    read_more();
  }
}

void RecordReader::fail_open_quote() const {
  throw InputError("{}: a field starts with a quote that is not closed",
                   describe_line(path_, offset()));
}

// Nothing if more text is needed.
std::optional<size_t> RecordReader::record_size(std::string_view text) const {
  // Most lines have no quote. The limit is for files whose lines end in a carriage return alone.
  const size_t newline = text.substr(0, 8192).find('\n');
  if (newline != kNone) {
    const std::string_view line = text.substr(0, newline);
    const size_t carriage_return = line.find('\r');
    if (line.find('"') == kNone && (carriage_return == kNone || carriage_return + 1 == newline)) {
      return newline + 1;
    }
  }
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n' || text[at] == '\r') return at + 1;
    if (text[at] != '"' || (at > 0 && text[at - 1] != delimiter_)) continue;
    const size_t opening = at;
    at = text.find('"', at + 1);
    while (at != kNone && text.substr(at + 1, 1) == "\"") at = text.find('"', at + 2);
    if (at == kNone && at_end_) fail_open_quote();
    if (at == kNone) return std::nullopt;
    // Two stray quotes would otherwise merge the rows between them into one field.
    const bool ends_field =
        at + 1 == text.size() || text[at + 1] == delimiter_ || is_blank(text[at + 1], delimiter_);
    if (!ends_field && text.substr(opening, at - opening).find_first_of("\r\n") != kNone) {
      fail_open_quote();
    }
  }
  return at_end_ ? std::optional(text.size()) : std::nullopt;
}

}  // namespace shoal::data
