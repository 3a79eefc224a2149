#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/data/files.h"
#include "trainer/data/format.h"
#include "worker/features/recipe.h"

namespace shoal {

// What the pre-pass found: the summary in a cache folder.
struct DataIndex {
  // The files of a cache folder. The summary is written last.
  static constexpr std::string_view kSummaryName = "summary.cbor";
  static constexpr std::string_view kOffsetsName = "offsets.bin";
  static constexpr std::string_view kSpoolName = "spool.bin";

  struct DataFile {
    std::string path;
    bool eval = false;
    std::string digest;
    data::FileStamp stamp;
    bool stamp_settled = false;

    int64_t first_row = 0;
    int64_t rows = 0;
    uint64_t bytes = 0;  // Of its rows, in memory.
    size_t layout = 0;
    data::Placement placement;
    // For each bad row, how many of `rows` precede it. Row numbers count no bad rows.
    std::vector<int64_t> bad_rows;

    // The place in the file of the row with this number.
    int64_t stored_row(int64_t row_number) const;
  };

  Path folder;
  std::string settings_digest;
  std::string fingerprint;
  uint64_t seed = 0;
  bool shuffle = true;
  double holdout = 0;
  std::vector<DataFile> files;  // The training files, then the eval files.
  std::vector<data::Layout> layouts;
  Recipe recipe;
  int64_t train_rows = 0;
  int64_t eval_rows = 0;
  int64_t window_rows = 0;
  uint64_t offsets_bytes = 0;
  uint64_t spool_bytes = 0;

  // Nothing if the summary is absent, damaged or of another version.
  static std::optional<DataIndex> load(const Path& folder);
  void save() const;

  int64_t bad_rows() const;
  // Throws InputError if there is no such row.
  size_t file_of(int64_t row_number) const;
};

}  // namespace shoal
