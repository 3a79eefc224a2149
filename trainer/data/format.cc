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
