#include "trainer/data/format.h"

#include <algorithm>

#include "trainer/data/formats/array_files.h"
#include "trainer/data/formats/text_stream.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr std::pair<std::string_view, const Format& (*)()> kFormatsByExtension[] = {
    {".csv", csv_format},          {".tsv", csv_format},           {".npz", npz_format},
    {".parquet", columnar_format}, {".pq", columnar_format},       {".arrow", columnar_format},
    {".arrows", columnar_format},  {".feather", columnar_format},  {".ipc", columnar_format},
    {".libsvm", libsvm_format},    {".svm", libsvm_format},        {".svmlight", libsvm_format},
    {".jsonl", json_lines_format}, {".ndjson", json_lines_format}, {".json", json_lines_format}};

constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {".orc", "ORC"},   {".avro", "Avro"},         {".xlsx", "Excel"},
    {".xls", "Excel"}, {".tfrecord", "TFRecord"}, {".tfrecords", "TFRecord"},
    {".h5", "HDF5"},   {".pkl", "pickle"},        {".zip", "zip"},
    {".tar", "tar"},   {".tgz", "tar"},           {".bz2", "bzip2"},
    {".xz", "xz"}};

[[noreturn]] void refuse(const Path& path, std::string_view format) {
  throw InputError(
      "{}: {} files are not supported; use CSV, TSV, Parquet, Arrow, JSON Lines, libsvm, npz, npy "
      "or IDX",
      path.string(), format);
}

bool starts_as_columnar(std::string_view start) {
  // A Parquet file's first page header starts with 0x15, which tells it from a column named PAR1.
  return start.starts_with("PAR1\x15") || start.starts_with(std::string_view("ARROW1\0", 7)) ||
         start.starts_with("\xff\xff\xff\xff");
}

// Of text that is neither JSON Lines nor libsvm, the CSV reader says what is wrong.
const Format& format_of_text(std::string_view text) {
  if (text.starts_with(kUtf8Mark)) text.remove_prefix(kUtf8Mark.size());
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    std::string_view line = trimmed(text.substr(0, end));
    // The piece may end within a word.
    if (end == text.size() && end > 4096) line = line.substr(0, line.rfind(' '));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.starts_with('{') && trimmed(line.substr(1)).starts_with('"'))
      return json_lines_format();
    if (is_libsvm_row(line)) return libsvm_format();
    // A libsvm row may be a label alone.
    if (!line.starts_with('#') && !parse_number(line)) break;
  }
  return csv_format();
}

std::string first_stored_bytes(const Path& path) {
  const File file = File::open(path);
  std::string start(std::min<uint64_t>(file.size(), 8), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start;
}

const Format& format_by_content(const Path& path) {
  if (starts_as_columnar(first_stored_bytes(path))) return columnar_format();
  std::string start;
  TextStream(path).read_into(start);
  if (starts_as_columnar(start)) refuse(path, "compressed Parquet and Arrow");
  return starts_as_array(start) ? array_file_format() : format_of_text(start);
}

}  // namespace

std::vector<RowRef> all_rows(const Chunk& chunk) {
  std::vector<RowRef> rows(chunk.rows);
  for (int64_t i = 0; i < chunk.rows; ++i) rows[i] = {&chunk, i};
  return rows;
}

Extensions extensions_of(const Path& path) {
  const Path name = lower_case(path.filename().string());
  if (name.extension() != ".gz" && name.extension() != ".zst") return {name.extension(), ""};
  return {name.stem().extension(), name.extension()};
}

const Format& format_of(const Layout& layout) {
  if (layout.format == "npz") return npz_format();
  if (layout.format == "columnar") return columnar_format();
  if (layout.format == "jsonl") return json_lines_format();
  return layout.format == "libsvm" ? libsvm_format() : csv_format();
}

const Format& format_of(const Path& path) {
  const auto [extension, compression] = extensions_of(path);
  for (const auto& [refused, name] : kRefused) {
    if (extension == refused) refuse(path, name);
  }
  if (extension == ".npz" && !compression.empty()) refuse(path, extension + compression);
  for (const auto& [known, format] : kFormatsByExtension) {
    // A name such as rows.parquet.gz often tells how the pages within are compressed.
    if (extension == known && (format != columnar_format || compression.empty())) return format();
  }
  return is_array_file(path) ? array_file_format() : format_by_content(path);
}

}  // namespace shoal::data
