#include "trainer/data/formats/indexed_rows.h"

#include <algorithm>

namespace shoal::data {

RowIndexWriter::RowIndexWriter(const CacheFiles* cache, bool spooled)
    : cache_(cache), placement_{spooled} {
  if (cache != nullptr) placement_.starts = {cache->offsets.size(), cache->spool.size()};
}

void RowIndexWriter::spool(std::string_view bytes) const {
  if (cache_ != nullptr && placement_.spooled) cache_->spool.write(bytes);
}

void RowIndexWriter::add(std::span<const uint64_t> offsets, uint64_t start) {
  if (cache_ == nullptr) return;
  std::vector<uint64_t> in_file(offsets.begin() + (begun_ ? 1 : 0), offsets.end());
  for (uint64_t& offset : in_file) offset += start;
  cache_->offsets.write(std::as_bytes(std::span(in_file)));
  begun_ = true;
}

Chunk load_indexed_rows(const IndexedFile& file, int64_t first_row, int64_t rows,
                        std::pmr::memory_resource& arena) {
  Chunk chunk{.rows = rows, .offsets = std::vector<uint64_t>(rows + 1)};
  file.offsets.read_at(file.placement.starts.at(0) + first_row * sizeof(uint64_t),
                       std::as_writable_bytes(std::span(chunk.offsets)));
  if (!std::ranges::is_sorted(chunk.offsets) || chunk.offsets.back() > file.data.size()) {
    throw InputError("{} is damaged; remove its folder", file.offsets.path().string());
  }
  chunk.origin = chunk.offsets[0];
  for (uint64_t& offset : chunk.offsets) offset -= chunk.origin;
  const std::span bytes(static_cast<char*>(arena.allocate(chunk.offsets.back() + 1, 1)),
                        chunk.offsets.back());
  const uint64_t start = file.placement.spooled ? file.placement.starts.at(1) : 0;
  file.data.read_at(start + chunk.origin, std::as_writable_bytes(bytes));
  chunk.bytes = {bytes.data(), bytes.size()};
  return chunk;
}

}  // namespace shoal::data
