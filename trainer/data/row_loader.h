#pragma once

#include <deque>
#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "trainer/data/data_index.h"

namespace shoal::data {

struct LoadedRow {
  RowRef ref;
  int64_t number;
  size_t layout;
};

// Brings prepared rows into memory by number, undecoded. One thread at a time may use it. It keeps
// no data file open, so there may be any number of them.
class RowLoader {
 public:
  // `index` must outlive the loader.
  explicit RowLoader(const DataIndex& index);

  // One for each number, valid until the next call. Rows that follow each other closely are read
  // together. Throws InputError if a file has changed.
  std::span<const LoadedRow> load(std::span<const int64_t> numbers);

 private:
  File open_data(size_t file);
  // Takes numbers for as long as they are in the first one's file, and returns the rest.
  std::span<const int64_t> load_from_file(std::span<const int64_t> numbers);

  const DataIndex& index_;
  File offsets_;
  std::vector<FileStamp> verified_;
  // Reused by each load. Pages that no load reaches cost nothing.
  std::unique_ptr<std::byte[]> memory_;
  std::pmr::monotonic_buffer_resource arena_;
  std::deque<Chunk> chunks_;
  std::vector<LoadedRow> rows_;
};

}  // namespace shoal::data
