#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/file.h"

namespace shoal::ps {

// A region is one parameter's bytes in one file. Each block of it has a checksum.
inline constexpr uint64_t kChecksumBlockBytes = uint64_t{16} << 10;

uint64_t checksum_of(std::span<const std::byte> bytes);

// The only way to a checkpoint's data, so that nothing is used unchecked. Any thread may read.
struct Region {
  std::shared_ptr<const File> file;
  std::string parameter;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::optional<std::vector<uint64_t>> checksums;  // Format 1 has none.

  // `position` counts from the region's start. Throws as `fail` does, or IoError.
  void read(uint64_t position, std::span<std::byte> out) const;
  // Throws InputError naming the file and the parameter.
  [[noreturn]] void fail(std::string_view problem) const;
};

// Appends regions to a file. It joins small writes, and has the disk work while the next ones are
// gathered. Throws IoError.
class RegionWriter {
 public:
  explicit RegionWriter(File& file) : file_(file) {}

  void append(std::span<const std::byte> bytes);
  template <typename T>
  void append(const std::vector<T>& elements) {
    append(std::as_bytes(std::span(elements)));
  }
  // Returns the size and checksums of what was appended since the last call.
  Region end_region();

 private:
  void write(std::span<const std::byte> blocks);

  File& file_;
  std::vector<std::byte> buffer_;
  uint64_t size_ = 0;
  std::vector<uint64_t> checksums_;
};

}  // namespace shoal::ps
