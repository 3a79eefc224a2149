#include "trainer/data/formats/line_format.h"

#include <utility>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

// Of the first line end, or else the size.
size_t line_end_in(std::string_view text) {
  // In pieces, for files whose lines end in a carriage return alone.
  constexpr size_t kStep = 1024;
  for (size_t at = 0; at < text.size(); at += kStep) {
    const std::string_view piece = text.substr(at, kStep);
    const size_t newline = piece.find('\n');
    const size_t end = std::min(newline, piece.substr(0, newline).find('\r'));
    if (end != std::string_view::npos) return at + end;
  }
  return text.size();
}

class LineScanner final : public Scanner {
 public:
  LineScanner(const Path& path, const CacheFiles* cache)
      : lines_(path, cache), line_(lines_.next()) {}

  bool has_rows() const { return !line_.empty(); }
  void set_layout(Layout layout) { layout_ = std::move(layout); }

  const Layout& layout() const override { return layout_; }
  const Placement& placement() const override { return lines_.index().placement(); }

  const Chunk& next(int64_t max_rows, uint64_t max_bytes) override {
    text_.clear();
    chunk_.origin = lines_.offset();
    chunk_.offsets = {0};
    while (has_rows() && std::ssize(chunk_.offsets) <= max_rows && text_.size() <= max_bytes) {
      text_ += line_;
      line_ = lines_.next();
      // Line ends stand in for what is skipped, so that the offsets are the file's.
      text_.resize(lines_.offset() - chunk_.origin, '\n');
      chunk_.offsets.push_back(text_.size());
    }
    chunk_.rows = std::ssize(chunk_.offsets) - 1;
    chunk_.bytes = text_;
    lines_.index().add(chunk_.offsets, chunk_.origin);
    return chunk_;
  }

 private:
  LineReader lines_;
  std::string_view line_;
  Layout layout_;
  std::string text_;
  Chunk chunk_;
};

}  // namespace

std::string_view LineReader::next() {
  while (true) {
    text_.skip(std::exchange(line_bytes_, 0));
    const std::string_view rest = text_.ahead();
    const size_t end = line_end_in(rest);
    if (end > kMaxRowBytes)
      text_.fail(fmt::format("the row is over {} MiB long", kMaxRowBytes >> 20));
    if (end == rest.size() && !text_.has_read_all()) {
      text_.read_more();
      continue;
    }
    if (rest.empty()) return {};
    line_bytes_ = std::min(end + 1, rest.size());
    const std::string_view line = trimmed(rest.substr(0, end));
    if (!line.empty() && line[0] != '#') return line;
  }
}

std::string_view line_of(RowRef row) {
  const std::string_view text = indexed_row(row);
  return trimmed(text.substr(0, line_end_in(text)));
}

std::unique_ptr<Scanner> LineFormat::scan(const Path& path, const ColumnRequest& request,
                                          const CacheFiles* cache) const {
  auto scanner = std::make_unique<LineScanner>(path, cache);
  if (scanner->has_rows()) scanner->set_layout(find_layout(path, request));
  return scanner;
}

Chunk LineFormat::load(const IndexedFile& file, int64_t first_row, int64_t rows,
                       std::pmr::memory_resource& arena) const {
  return load_indexed_rows(file, first_row, rows, arena);
}

std::string LineFormat::describe(const Path& path, RowRef row) const {
  return describe_line(path, row.chunk->origin + row.chunk->offsets[row.index]);
}

}  // namespace shoal::data
