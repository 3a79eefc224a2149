#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/npz/array_header.h"

struct zip;
struct zip_file;

namespace shoal {

class ArrayReader;

// An open .npz file, for reading arrays piece by piece. One thread at a time may use it and its
// readers. Failures are InputErrors that name the file and the array.
class NpzArchive {
 public:
  explicit NpzArchive(const Path& path);

  // In the file's order, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  // The reader must not outlive the archive.
  ArrayReader open(const std::string& name) const;

 private:
  friend class ArrayReader;

  Path path_;
  std::FILE* stream_ = nullptr;  // Owned by `zip_`.
  std::shared_ptr<zip> zip_;
  std::vector<std::string> names_;
  std::vector<uint64_t> entries_;
};

// Gives an array's rows in order, row-major and little-endian however they are stored.
class ArrayReader {
 public:
  const ArrayHeader& header() const { return header_; }
  // Where the rows start in the file, if they lie there just as `read_rows` gives them.
  std::optional<uint64_t> offset() const { return offset_; }

  // Writes the next `rows` rows to `out`. Reading the last one verifies the checksum.
  void read_rows(int64_t rows, std::byte* out);

 private:
  friend class NpzArchive;
  ArrayReader(const NpzArchive& archive, uint64_t entry, const std::string& name);

  uint64_t read_header();
  void read_stored(void* out, uint64_t bytes);
  void read_fortran_rows(int64_t rows, std::byte* out);
  void verify_end();

  std::string place_;
  std::shared_ptr<zip_file> entry_;
  ArrayHeader header_;
  std::optional<uint64_t> offset_;
  int64_t next_row_ = 0;
  std::shared_ptr<std::FILE> columns_;  // A seekable copy of an array in Fortran order.
};

}  // namespace shoal
