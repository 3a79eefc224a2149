#include "trainer/data/formats/text_stream.h"

#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/util/compression.h>

#include "trainer/data/format.h"

namespace shoal::data {
namespace {

constexpr int64_t kPieceBytes = 256 << 10;

template <typename T>
T value_of(arrow::Result<T> result, const Path& path) {
  if (!result.ok()) {
    throw InputError("{} is truncated, damaged or unreadable: {}", path.string(),
                     result.status().message());
  }
  return std::move(result).ValueUnsafe();
}

}  // namespace

TextStream::TextStream(const Path& path) : path_(path) {
  const bool empty = File::open(path).size() == 0;
  // Arrow's default allocator would hold on to memory of its own.
  arrow::MemoryPool* const pool = arrow::system_memory_pool();
  stream_ = value_of(arrow::io::ReadableFile::Open(path.string(), pool), path);
  const std::string compression = extensions_of(path).compression;
  compressed_ = !compression.empty() && !empty;
  if (!compressed_) return;
  const auto type = compression == ".gz" ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
  codec_ = value_of(arrow::util::Codec::Create(type), path);
  stream_ = value_of(arrow::io::CompressedInputStream::Make(codec_.get(), stream_, pool), path);
}

std::string_view TextStream::read_into(std::string& buffer) {
  const size_t start = buffer.size();
  buffer.resize(start + kPieceBytes);
  buffer.resize(start + value_of(stream_->Read(kPieceBytes, buffer.data() + start), path_));
  return std::string_view(buffer).substr(start);
}

std::string describe_line(const Path& path, uint64_t offset) {
  TextStream stream(path);
  int64_t line = 1;
  char previous = 0;
  for (std::string piece; offset > 0 && !stream.read_into(piece).empty(); piece.clear()) {
    piece.resize(std::min<uint64_t>(piece.size(), offset));
    offset -= piece.size();
    for (const char c : piece) {
      line += c == '\r' || (c == '\n' && previous != '\r');
      previous = c;
    }
  }
  return fmt::format("{} line {}", path.string(), line);
}

}  // namespace shoal::data
