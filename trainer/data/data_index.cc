#include "trainer/data/data_index.h"

#include <nlohmann/json.hpp>

namespace shoal {
namespace data {

// Defaults stand in for what the caches of earlier releases lack.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileStamp, size, modified_ns, changed_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placement, spooled, starts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CsvLayout, has_header, empty_fields, decimal_marks,
                                   requires_utf8)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Layout::Entry, name, position, kind, dtype,
                                                item_bytes, row_shape, is_list, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Layout, format, delimiter, field_count, columns,
                                                csv)

}  // namespace data

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DataIndex::DataFile, path, eval, digest, stamp,
                                                stamp_settled, first_row, rows, bytes, layout,
                                                placement, bad_rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataIndex, settings_digest, fingerprint, seed, shuffle, holdout,
                                   files, layouts, train_rows, eval_rows, window_rows,
                                   offsets_bytes, spool_bytes)

namespace {

constexpr int kVersion = 1;
constexpr size_t kDigestBytes = 32;

}  // namespace

// The summary is CBOR, since a path need not be UTF-8, followed by its digest.
std::optional<DataIndex> DataIndex::load(const Path& folder) {
  std::error_code absent;
  if (!std::filesystem::exists(folder / kSummaryName, absent)) return std::nullopt;
  const std::string content = read_file(folder / kSummaryName);
  if (content.size() < kDigestBytes) return std::nullopt;
  const std::string_view body(content.data(), content.size() - kDigestBytes);
  if (!content.ends_with(data::digest_of(body))) return std::nullopt;
  const auto json = nlohmann::json::from_cbor(body, /*strict=*/true, /*allow_exceptions=*/false);
  if (!json.is_object() || json.value("version", 0) != kVersion) return std::nullopt;

  auto index = json.get<DataIndex>();
  index.folder = folder;
  index.recipe = Recipe::from_json(json.at("recipe").get_ref<const std::string&>());
  return index;
}

void DataIndex::save() const {
  nlohmann::json json = *this;
  json["version"] = kVersion;
  json["recipe"] = recipe.to_json();
  std::string body;
  nlohmann::json::to_cbor(json, body);
  write_file_atomically(folder / kSummaryName, body + data::digest_of(body));
}

int64_t DataIndex::DataFile::stored_row(int64_t row_number) const {
  const int64_t row = row_number - first_row;
  return row + (std::ranges::upper_bound(bad_rows, row) - bad_rows.begin());
}

int64_t DataIndex::bad_rows() const {
  int64_t count = 0;
  for (const DataFile& file : files) count += std::ssize(file.bad_rows);
  return count;
}

size_t DataIndex::file_of(int64_t row_number) const {
  const auto file = std::ranges::upper_bound(
      files, row_number, {}, [](const DataFile& each) { return each.first_row + each.rows; });
  if (row_number < 0 || file == files.end()) throw InputError("the data has no row {}", row_number);
  return file - files.begin();
}

}  // namespace shoal
