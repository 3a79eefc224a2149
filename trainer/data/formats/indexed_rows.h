#pragma once

#include "trainer/data/format.h"

namespace shoal::data {

// Finds rows of varying sizes by number. The cache's offsets file has, from Placement::starts[0],
// where each row starts and where the last ends. They count from the start of the file's bytes,
// which in the spool is Placement::starts[1].
class RowIndexWriter {
 public:
  // Writes nothing if `cache` is null.
  RowIndexWriter(const CacheFiles* cache, bool spooled);

  const Placement& placement() const { return placement_; }
  // Appends to the spool, if the rows are to be read from there.
  void spool(std::string_view bytes) const;
  // Records the next rows, whose `offsets` count from the file's byte `start`.
  void add(std::span<const uint64_t> offsets, uint64_t start);

 private:
  const CacheFiles* cache_;
  Placement placement_;
  bool begun_ = false;
};

// In the Chunk, `origin` is where `bytes` start among the file's, and row i lies from offsets[i]
// to offsets[i + 1].
Chunk load_indexed_rows(const IndexedFile& file, int64_t first_row, int64_t rows,
                        std::pmr::memory_resource& arena);

inline std::string_view indexed_row(RowRef row) {
  const uint64_t start = row.chunk->offsets[row.index];
  return row.chunk->bytes.substr(start, row.chunk->offsets[row.index + 1] - start);
}

}  // namespace shoal::data
