#include <algorithm>
#include <cstring>

#include "trainer/data/format.h"
#include "trainer/data/formats/array_columns.h"

// npz, npy and IDX files. In a Chunk, `origin` is the first row's index and offsets[a] is where
// array a starts. Each array is contiguous when `stride` is 0, as in a stored file, where
// Placement::starts has their offsets. The spool holds whole rows instead, `stride` bytes each,
// from starts[0].

namespace shoal::data {
namespace {

uint64_t total_row_bytes(const Layout& layout) {
  uint64_t bytes = 0;
  for (const Layout::Entry& column : layout.columns) bytes += column.row_bytes();
  return bytes;
}

// Where each array starts, when each takes `rows` rows.
std::vector<uint64_t> array_offsets(const Layout& layout, int64_t rows) {
  std::vector<uint64_t> offsets;
  offsets.reserve(layout.columns.size());
  uint64_t offset = 0;
  for (const Layout::Entry& column : layout.columns) {
    offsets.push_back(offset);
    offset += rows * column.row_bytes();
  }
  return offsets;
}

void gather(const Layout::Entry& column, std::span<const RowRef> rows, char* out,
            uint64_t out_stride) {
  const uint64_t bytes = column.row_bytes();
  const auto address = [&](RowRef row) {
    const Chunk& chunk = *row.chunk;
    return chunk.bytes.data() + chunk.offsets[column.position] +
           row.index * (chunk.stride > 0 ? chunk.stride : bytes);
  };
  // Shuffled rows are far apart, so each would otherwise wait for memory in turn.
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < rows.size() && bytes > 0; ++i) {
    if (i + kAhead < rows.size()) {
      const char* const later = address(rows[i + kAhead]);
      for (uint64_t at = 0; at < std::min<uint64_t>(bytes, 256); at += 64) {
        __builtin_prefetch(later + at);
      }
    }
    std::memcpy(out + i * out_stride, address(rows[i]), bytes);
  }
}

// Rewrites UTF-32 as UTF-8, which is never longer, and returns the new size.
size_t to_utf8_in_place(char* text, size_t bytes) {
  size_t size = 0;
  for (size_t at = 0; at < bytes; at += 4) {
    uint32_t code = 0;
    std::memcpy(&code, text + at, 4);
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    constexpr uint8_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
    text[size++] = static_cast<char>(kLeads[more] | code >> (6 * more));
    for (int i = more - 1; i >= 0; --i) {
      text[size++] = static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
    }
  }
  return size;
}

Column decode_column(const Layout::Entry& column, std::span<const RowRef> rows) {
  Shape shape = column.row_shape;
  shape.insert(shape.begin(), std::ssize(rows));
  if (column.kind == ElementKind::kNumber) {
    const Tensor numbers(column.dtype, shape);
    gather(column, rows, reinterpret_cast<char*>(numbers.bytes().data()), column.row_bytes());
    return Column(numbers);
  }
  const auto text = std::make_shared<std::string>(rows.size() * column.row_bytes(), '\0');
  gather(column, rows, text->data(), column.row_bytes());
  std::vector<std::string_view> cells(element_count(shape));
  for (size_t i = 0; i < cells.size(); ++i) {
    char* const cell = text->data() + i * column.item_bytes;
    size_t size = column.item_bytes;
    if (column.kind == ElementKind::kUnicode) size = to_utf8_in_place(cell, size);
    while (size > 0 && cell[size - 1] == 0) --size;
    cells[i] = {cell, size};
  }
  return {std::move(shape), std::move(cells), text};
}

class ArrayScanner final : public Scanner {
 public:
  ArrayScanner(ArrayColumns columns, const CacheFiles* cache) : source_(std::move(columns)) {
    for (const ArrayColumns::Pick& pick : source_.picks) {
      const ArrayReader& array = source_.arrays[pick.array];
      const ArrayHeader& header = array.header();
      rows_ = header.rows();
      layout_.columns.push_back(
          {pick.name, static_cast<int32_t>(layout_.columns.size()), header.kind, header.dtype,
           header.item_bytes,
           pick.element ? Shape() : Shape(header.shape.begin() + 1, header.shape.end())});
      placement_.spooled |= !array.offset();
      placement_.starts.push_back(array.offset().value_or(0));
    }
    if (placement_.spooled && cache != nullptr) {
      spool_ = &cache->spool;
      placement_.starts = {spool_->size()};
    }
  }

  const Layout& layout() const override { return layout_; }
  const Placement& placement() const override { return placement_; }

  const Chunk& next(int64_t max_rows, uint64_t max_bytes) override {
    const uint64_t row_bytes = total_row_bytes(layout_);
    uint64_t read_bytes = 1;
    for (const ArrayReader& array : source_.arrays) read_bytes += array.header().row_bytes();
    const auto fitting = static_cast<int64_t>(max_bytes / read_bytes + 1);
    chunk_.origin += chunk_.rows;
    chunk_.rows = std::min({max_rows, fitting, rows_ - static_cast<int64_t>(chunk_.origin)});
    if (chunk_.rows == 0) return chunk_;
    chunk_.offsets = array_offsets(layout_, chunk_.rows);
    buffer_.resize(chunk_.rows * row_bytes);
    chunk_.bytes = buffer_;
    for (size_t array = 0; array < source_.arrays.size(); ++array) read_picks(array);
    if (spool_ != nullptr) spool_chunk(row_bytes);
    return chunk_;
  }

 private:
  void read_picks(size_t array) {
    const int64_t array_row_bytes = source_.arrays[array].header().row_bytes();
    whole_rows_.resize(chunk_.rows * array_row_bytes);
    source_.arrays[array].read_rows(chunk_.rows, reinterpret_cast<std::byte*>(whole_rows_.data()));
    for (const Layout::Entry& column : layout_.columns) {
      const ArrayColumns::Pick& pick = source_.picks[column.position];
      if (pick.array != array) continue;
      char* const out = buffer_.data() + chunk_.offsets[column.position];
      if (!pick.element) {
        std::ranges::copy(whole_rows_, out);
        continue;
      }
      for (int64_t row = 0; row < chunk_.rows; ++row) {
        std::memcpy(out + row * column.item_bytes,
                    whole_rows_.data() + row * array_row_bytes + *pick.element * column.item_bytes,
                    column.item_bytes);
      }
    }
  }

  void spool_chunk(uint64_t row_bytes) {
    const std::vector<RowRef> rows = all_rows(chunk_);
    const std::vector<uint64_t> offsets = array_offsets(layout_, 1);
    whole_rows_.resize(buffer_.size());
    for (const Layout::Entry& column : layout_.columns) {
      gather(column, rows, whole_rows_.data() + offsets[column.position], row_bytes);
    }
    spool_->write(whole_rows_);
  }

  ArrayColumns source_;
  int64_t rows_ = 0;
  Layout layout_{"npz"};
  Placement placement_;
  File* spool_ = nullptr;
  std::string buffer_;
  std::string whole_rows_;
  Chunk chunk_;
};

class ArrayFormat final : public Format {
 public:
  using Open = ArrayColumns (*)(const Path&, const ColumnRequest&);
  explicit ArrayFormat(Open open) : open_(open) {}

  std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                const CacheFiles* cache) const override {
    const bool is_empty = File::open(path).size() == 0;
    return std::make_unique<ArrayScanner>(is_empty ? ArrayColumns() : open_(path, request), cache);
  }

  Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
             std::pmr::memory_resource& arena) const override {
    const uint64_t row_bytes = total_row_bytes(file.layout);
    const std::span bytes(static_cast<std::byte*>(arena.allocate(rows * row_bytes + 1, 1)),
                          rows * row_bytes);
    const bool spooled = file.placement.spooled;
    Chunk chunk{.rows = rows,
                .bytes = {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                .origin = static_cast<uint64_t>(first_row),
                .stride = spooled ? row_bytes : 0,
                .offsets = array_offsets(file.layout, spooled ? 1 : rows)};
    if (spooled) {
      file.data.read_at(file.placement.starts.at(0) + first_row * row_bytes, bytes);
      return chunk;
    }
    for (const Layout::Entry& column : file.layout.columns) {
      file.data.read_at(file.placement.starts.at(column.position) + first_row * column.row_bytes(),
                        bytes.subspan(chunk.offsets[column.position], rows * column.row_bytes()));
    }
    return chunk;
  }

  Columns decode(const Layout& layout, std::span<const RowRef> rows, Spaces) const override {
    Columns columns;
    for (const Layout::Entry& column : layout.columns) {
      columns.emplace(column.name, decode_column(column, rows));
    }
    return columns;
  }

  std::string describe(const Path& path, RowRef row) const override {
    return fmt::format("{} row {}", path.string(), row.chunk->origin + row.index);
  }

 private:
  Open open_;
};

}  // namespace

const Format& npz_format() {
  static const ArrayFormat format(open_npz_columns);
  return format;
}

const Format& array_file_format() {
  static const ArrayFormat format(open_array_columns);
  return format;
}

}  // namespace shoal::data
