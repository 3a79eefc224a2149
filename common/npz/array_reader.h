#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/npz/array_header.h"

namespace shoal {

// Gives an array's rows in order, row-major and little-endian however they are stored. One thread
// at a time may use it. Failures are InputErrors that start with its place.
class ArrayReader {
 public:
  // Reads up to that many bytes, and returns how many: 0 at the end.
  using Source = std::function<uint64_t(void* out, uint64_t bytes)>;

  // Reads the .npy header that `source` starts with.
  ArrayReader(std::string place, Source source);
  // For a source that starts with the elements.
  ArrayReader(std::string place, Source source, ArrayHeader header);

  const std::string& place() const { return place_; }
  const ArrayHeader& header() const { return header_; }
  uint64_t header_bytes() const { return header_bytes_; }
  // Where the rows start in the file, if they lie there just as `read_rows` gives them.
  std::optional<uint64_t> offset() const { return offset_; }
  // Says where the stored elements start in the file.
  void set_offset(uint64_t offset);

  // Writes the next `rows` rows to `out`. Reading the last one verifies that the source ends there.
  void read_rows(int64_t rows, std::byte* out);

 private:
  uint64_t read_header();
  void read_stored(void* out, uint64_t bytes);
  void read_fortran_rows(int64_t rows, std::byte* out);
  void verify_end();

  std::string place_;
  Source source_;
  ArrayHeader header_;
  uint64_t header_bytes_ = 0;
  std::optional<uint64_t> offset_;
  int64_t next_row_ = 0;
  std::shared_ptr<std::FILE> columns_;  // A seekable copy of an array in Fortran order.
};

}  // namespace shoal
