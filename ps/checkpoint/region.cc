#include "ps/checkpoint/region.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/error.h"

namespace shoal::ps {
namespace {

// Small enough to be still in the processor's cache when it is hashed.
constexpr uint64_t kTransferBytes = 32 * kChecksumBlockBytes;

template <typename Visit>
void for_each_checksum(std::span<const std::byte> blocks, const Visit& visit) {
  for (uint64_t at = 0; at < blocks.size(); at += kChecksumBlockBytes) {
    visit(checksum_of(blocks.subspan(at, std::min(kChecksumBlockBytes, blocks.size() - at))));
  }
}

void read_blocks(const Region& region, uint64_t position, std::span<std::byte> blocks) {
  region.file->read_at(region.offset + position, blocks);
  for_each_checksum(blocks, [&](uint64_t checksum) {
    if (checksum != (*region.checksums)[position / kChecksumBlockBytes]) {
      region.fail(fmt::format("the block at byte {} fails its checksum", region.offset + position));
    }
    position += kChecksumBlockBytes;
  });
}

}  // namespace

uint64_t checksum_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

void Region::read(uint64_t position, std::span<std::byte> out) const {
  if (position > size || out.size() > size - position) fail("its data ends early");
  if (!checksums) return file->read_at(offset + position, out);
  while (!out.empty()) {
    const uint64_t skipped = position % kChecksumBlockBytes;
    uint64_t count = std::min(kTransferBytes, out.size() - out.size() % kChecksumBlockBytes);
    if (skipped == 0 && count > 0) {
      read_blocks(*this, position, out.first(count));
    } else {
      std::array<std::byte, kChecksumBlockBytes> storage;
      const uint64_t start = position - skipped;
      const auto block = std::span(storage).first(std::min(kChecksumBlockBytes, size - start));
      read_blocks(*this, start, block);
      count = std::min(out.size(), block.size() - skipped);
      std::ranges::copy(block.subspan(skipped, count), out.begin());
    }
    position += count;
    out = out.subspan(count);
  }
}

void Region::fail(std::string_view problem) const {
  throw InputError("{} is damaged within '{}': {}", file->path().string(), parameter, problem);
}

void RegionWriter::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto part = bytes.first(std::min(bytes.size(), kTransferBytes - buffer_.size()));
    bytes = bytes.subspan(part.size());
    if (part.size() == kTransferBytes) {
      write(part);
      continue;
    }
    buffer_.insert(buffer_.end(), part.begin(), part.end());
    if (buffer_.size() < kTransferBytes) continue;
    write(buffer_);
    buffer_.clear();
  }
}

Region RegionWriter::end_region() {
  write(buffer_);
  buffer_.clear();
  return {.size = std::exchange(size_, 0), .checksums = std::exchange(checksums_, {})};
}

void RegionWriter::write(std::span<const std::byte> blocks) {
  constexpr uint64_t kWritebackBytes = 16 * kTransferBytes;
  for_each_checksum(blocks, [&](uint64_t checksum) { checksums_.push_back(checksum); });
  file_.write(blocks);
  size_ += blocks.size();
  // Only a hint: the final sync reports failures.
  if (size_ > 0 && size_ % kWritebackBytes == 0) {
    ::sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

}  // namespace shoal::ps
