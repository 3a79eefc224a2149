#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/npz/array_header.h"
#include "trainer/data/column_request.h"
#include "trainer/data/formats/csv_layout.h"
#include "worker/features/column.h"

namespace shoal::data {

// What a kind of data file implements. To add a kind, derive from Format and Scanner and name it
// in format.cc; the pre-pass, the order and the readers know no formats.

// How the wanted columns lie in a row. Rows of files with equal layouts are decoded together.
struct Layout {
  struct Entry {
    std::string name;
    int32_t position = 0;  // Among a line's fields, or among a chunk's arrays.
    ElementKind kind = ElementKind::kBytes;
    DType dtype = DType::kFloat32;
    int64_t item_bytes = 0;
    Shape row_shape;
    bool is_list = false;
    std::string key;  // As the file spells the name, where each row repeats it.

    int64_t row_bytes() const { return element_count(row_shape) * item_bytes; }
    bool operator==(const Entry&) const = default;
  };
  std::string format;
  char delimiter = 0;
  int32_t field_count = 0;
  std::vector<Entry> columns;
  CsvLayout csv;

  bool operator==(const Layout&) const = default;
};

// Consecutive rows of one file, in memory that someone else owns, not yet decoded.
struct Chunk {
  int64_t rows = 0;
  std::string_view bytes;
  // The meaning of these three is the format's.
  uint64_t origin = 0;
  uint64_t stride = 0;
  std::vector<uint64_t> offsets;
};

struct RowRef {
  const Chunk* chunk;
  int64_t index;
};

std::vector<RowRef> all_rows(const Chunk& chunk);

// The cache's files, to which scanners append what they need to find rows again.
struct CacheFiles {
  File& offsets;
  File& spool;
};

// Where the pre-pass left a file's rows.
struct Placement {
  bool spooled = false;
  std::vector<uint64_t> starts;  // The meaning is the format's.
};

// Reads one file from start to end. Failures are InputErrors that name the file.
class Scanner {
 public:
  virtual ~Scanner() = default;

  // Of no use in a file without rows.
  virtual const Layout& layout() const = 0;
  // At most `max_rows`, and little over `max_bytes`; none at the end. Valid until the next call.
  virtual const Chunk& next(int64_t max_rows, uint64_t max_bytes) = 0;
  // Complete after the last row, for a scanner that was given cache files.
  virtual const Placement& placement() const = 0;
};

// What a format needs to read rows by number.
struct IndexedFile {
  const File& data;  // The file itself, or the spool.
  const File& offsets;
  const Layout& layout;
  const Placement& placement;
};

enum class Spaces { kTrim, kKeep };

// Stateless; any thread may use it.
class Format {
 public:
  virtual ~Format() = default;

  // `cache` may be null. The arguments must outlive the scanner.
  virtual std::unique_ptr<Scanner> scan(const Path& path, const ColumnRequest& request,
                                        const CacheFiles* cache) const = 0;
  virtual Chunk load(const IndexedFile& file, int64_t first_row, int64_t rows,
                     std::pmr::memory_resource& arena) const = 0;
  // The result does not refer to the chunks. Throws RowError for a malformed row.
  virtual Columns decode(const Layout& layout, std::span<const RowRef> rows,
                         Spaces spaces) const = 0;
  // "PATH line N" or the like.
  virtual std::string describe(const Path& path, RowRef row) const = 0;
};

const Format& csv_format();
const Format& npz_format();
const Format& array_file_format();  // npy and IDX.
const Format& columnar_format();    // Parquet and Arrow.
const Format& json_lines_format();
const Format& libsvm_format();
// Whether a line has pairs such as 3:0.5, and nothing else but a label.
bool is_libsvm_row(std::string_view line);

const Format& format_of(const Layout& layout);
// By the file's name or, where that says nothing, its first bytes. Throws InputError, naming the
// format, for one that Shoal does not read.
const Format& format_of(const Path& path);

// In lower case, such as {".csv", ".gz"}; either may be empty.
struct Extensions {
  std::string format;
  std::string compression;
};
Extensions extensions_of(const Path& path);

}  // namespace shoal::data
