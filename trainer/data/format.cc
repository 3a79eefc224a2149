#include "trainer/data/format.h"

#include <algorithm>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr std::pair<std::string_view, std::string_view> kRefused[] = {{".parquet", "Parquet"},
                                                                      {".pq", "Parquet"},
                                                                      {".arrow", "Arrow"},
                                                                      {".feather", "Arrow"},
                                                                      {".orc", "ORC"},
                                                                      {".avro", "Avro"},
                                                                      {".libsvm", "libsvm"},
                                                                      {".svm", "libsvm"},
                                                                      {".jsonl", "JSON Lines"},
                                                                      {".ndjson", "JSON Lines"},
                                                                      {".json", "JSON"},
                                                                      {".npy", "npy"},
                                                                      {".idx", "IDX"},
                                                                      {".xlsx", "Excel"},
                                                                      {".xls", "Excel"},
                                                                      {".tfrecord", "TFRecord"},
                                                                      {".tfrecords", "TFRecord"},
                                                                      {".h5", "HDF5"},
                                                                      {".pkl", "pickle"},
                                                                      {".zip", "zip"},
                                                                      {".tar", "tar"},
                                                                      {".tgz", "tar"},
                                                                      {".bz2", "bzip2"},
                                                                      {".xz", "xz"}};

[[noreturn]] void refuse(const Path& path, std::string_view format) {
  throw InputError("{}: {} files are not supported; use CSV or TSV (also .gz or .zst), or npz",
                   path.string(), format);
}

std::string list_of(const std::vector<std::string>& names) {
  constexpr size_t kMaxListed = 60;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListed); ++i) {
    list += (i > 0 ? ", " : "") + in_quotes(names[i]);
  }
  if (names.size() > kMaxListed) list += fmt::format(" and {} more", names.size() - kMaxListed);
  return names.empty() ? "none" : list;
}

}  // namespace

void ColumnRequest::add(const std::string& name, const std::string& purpose) {
  if (std::ranges::count(columns, name, &Wanted::name) == 0) columns.push_back({name, purpose});
}

size_t ColumnRequest::find(const Wanted& column, const std::vector<std::string>& present,
                           const Path& path, std::string_view hint) {
  const auto count = std::ranges::count(present, column.name);
  if (count == 0) {
    throw InputError("{} has no column '{}', which {} needs; it has {}{}", path.string(),
                     column.name, column.purpose, list_of(present), hint);
  }
  if (count > 1) {
    throw InputError("{} has {} columns named '{}', which {} needs; remove or rename the duplicate",
                     path.string(), count, column.name, column.purpose);
  }
  return std::ranges::find(present, column.name) - present.begin();
}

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
  return layout.format == "npz" ? npz_format() : csv_format();
}

const Format& format_of(const Path& path) {
  const auto [extension, compression] = extensions_of(path);
  for (const auto& [refused, name] : kRefused) {
    if (extension == refused) refuse(path, name);
  }
  if (path.filename().string().find("-ubyte") != std::string::npos && extension != ".csv" &&
      extension != ".npz") {
    refuse(path, "IDX");
  }
  if (extension != ".npz") return csv_format();
  if (!compression.empty()) refuse(path, ".npz" + compression);
  return npz_format();
}

}  // namespace shoal::data
