#include "common/npz/array_reader.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "common/error.h"

namespace shoal {
namespace {

constexpr uint32_t kMaxHeaderBytes = 1 << 20;
constexpr uint64_t kCopyBytes = 1 << 20;

// In place, from the back, so that no value is overwritten before it is read.
void widen_in_place(HalfFormat format, std::byte* data, int64_t count) {
  constexpr int64_t kRun = 4096;
  std::array<uint16_t, kRun> halves;
  for (int64_t end = count; end > 0; end -= kRun) {
    const int64_t begin = std::max<int64_t>(end - kRun, 0);
    const auto length = static_cast<size_t>(end - begin);
    std::memcpy(halves.data(), data + 2 * begin, 2 * length);
    from_half(format, {halves.data(), length}, {reinterpret_cast<float*>(data) + begin, length});
  }
}

// Where the `column`-th element of a row in Fortran order belongs in a row-major row.
int64_t row_major_place(int64_t column, const Shape& shape) {
  int64_t place = 0;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    place = place * shape[axis] + column % shape[axis];
    column /= shape[axis];
  }
  return place;
}

}  // namespace

ArrayReader::ArrayReader(std::string place, Source source)
    : place_(std::move(place)), source_(std::move(source)), header_bytes_(read_header()) {}

ArrayReader::ArrayReader(std::string place, Source source, ArrayHeader header)
    : place_(std::move(place)), source_(std::move(source)), header_(std::move(header)) {
  try {
    element_count(header_.shape);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place_, error.what());
  }
}

void ArrayReader::set_offset(uint64_t offset) {
  if (!header_.fortran_order && !header_.big_endian && !header_.half) offset_ = offset;
}

uint64_t ArrayReader::read_header() {
  char start[8];
  read_stored(start, sizeof(start));
  const int version = static_cast<uint8_t>(start[6]);
  if (std::string_view(start, 6) != kNpyMagic || version < 1 || version > 3) {
    throw InputError("{} is not in .npy format 1, 2 or 3", place_);
  }
  uint32_t length = 0;
  const uint64_t length_bytes = version == 1 ? 2 : 4;
  read_stored(&length, length_bytes);
  if (length > kMaxHeaderBytes) throw InputError("{}: its header is damaged", place_);
  std::string dictionary(length, '\0');
  read_stored(dictionary.data(), length);
  try {
    header_ = parse_array_header(dictionary);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place_, error.what());
  }
  return sizeof(start) + length_bytes + length;
}

void ArrayReader::read_stored(void* out, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    const uint64_t count =
        source_(static_cast<char*>(out) + done, std::min(bytes - done, kCopyBytes));
    if (count == 0) throw InputError("{} is truncated", place_);
    done += count;
  }
}

void ArrayReader::verify_end() {
  char extra = 0;
  if (source_(&extra, 1) != 0) {
    throw InputError("{} has more bytes than its shape {} takes", place_, to_string(header_.shape));
  }
}

void ArrayReader::read_fortran_rows(int64_t rows, std::byte* out) {
  const auto fail = [&] {
    throw IoError("{}: cannot reorder it in a temporary file: {}", place_, last_system_error());
  };
  const int64_t item = header_.stored_item_bytes();
  std::vector<std::byte> buffer;
  if (!columns_) {
    std::FILE* const copy = std::tmpfile();
    if (copy == nullptr) fail();
    columns_.reset(copy, std::fclose);
    for (uint64_t left = element_count(header_.shape) * item; left > 0; left -= buffer.size()) {
      buffer.resize(std::min(left, kCopyBytes));
      read_stored(buffer.data(), buffer.size());
      if (std::fwrite(buffer.data(), 1, buffer.size(), copy) != buffer.size()) fail();
    }
    if (std::fflush(copy) != 0) fail();
  }
  const int64_t width = header_.row_items();
  buffer.resize(rows * item);
  for (int64_t column = 0; column < width; ++column) {
    const int64_t start = (column * header_.rows() + next_row_) * item;
    if (::pread(::fileno(columns_.get()), buffer.data(), buffer.size(), start) != rows * item) {
      fail();
    }
    std::byte* const first = out + row_major_place(column, header_.shape) * item;
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(first + row * width * item, buffer.data() + row * item, item);
    }
  }
}

void ArrayReader::read_rows(int64_t rows, std::byte* out) {
  const int64_t items = rows * header_.row_items();
  const int64_t bytes = items * header_.stored_item_bytes();
  if (header_.fortran_order && bytes > 0) {
    // Bounds the buffer for one column, and keeps each read within what one system call gives.
    constexpr int64_t kRowsAtOnce = 4096;
    const int64_t row_bytes = bytes / rows;
    for (int64_t done = 0; done < rows; done += kRowsAtOnce) {
      const int64_t count = std::min(kRowsAtOnce, rows - done);
      read_fortran_rows(count, out + done * row_bytes);
      next_row_ += count;
    }
  } else {
    read_stored(out, bytes);
    next_row_ += rows;
  }
  if (next_row_ == header_.rows()) verify_end();

  if (header_.big_endian && header_.kind != ElementKind::kBytes) {
    const int64_t unit = header_.kind == ElementKind::kUnicode ? 4 : header_.stored_item_bytes();
    for (int64_t at = 0; at < bytes; at += unit) std::reverse(out + at, out + at + unit);
  }
  if (header_.half) widen_in_place(*header_.half, out, items);
}

}  // namespace shoal
