#include "trainer/data/data_identity.h"
#include "trainer/data/dataset.h"
#include "trainer/data/pre_pass.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

bool is_complete(const DataIndex& index) {
  std::error_code absent;
  return fs::file_size(index.folder / DataIndex::kOffsetsName, absent) == index.offsets_bytes &&
         fs::file_size(index.folder / DataIndex::kSpoolName, absent) == index.spool_bytes;
}

// Also removes what an interrupted pre-pass left.
void clear_cache(const Path& folder) {
  make_directories(folder);
  std::error_code error;
  for (const auto name :
       {DataIndex::kSummaryName, DataIndex::kOffsetsName, DataIndex::kSpoolName}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (entry.path().filename().string().starts_with(name)) fs::remove(entry.path(), error);
      if (error) break;
    }
    if (error) throw IoError("cannot clear {}: {}", folder.string(), error.message());
  }
}

void warn_of_bad_rows(const DataIndex& index, const Log& log) {
  const int64_t count = index.bad_rows();
  if (count == 0) return;
  log.warn("left out {} bad {} of {}", count, count == 1 ? "row" : "rows",
           count + index.train_rows + index.eval_rows);
}

}  // namespace

void prepare_dataset(const DataRequest& request, const Path& cache, IfChanged if_changed,
                     const Log& log) {
  check_data_config(request.config);
  std::optional<DataIndex> cached = DataIndex::load(cache);
  if (if_changed == IfChanged::kKeep) {
    if (!cached) throw InputError("cannot resume, because {} is damaged or gone", cache.string());
    const DataIndex now = data::settings_of(request);
    if (cached->settings_digest == now.settings_digest) return;
    throw InputError("cannot resume, because {}", data::describe_change(*cached, now));
  }
  DataIndex index = data::identify(request, cached);
  index.folder = cache;

  const bool same = cached && cached->fingerprint == index.fingerprint;
  if (cached && !same && if_changed == IfChanged::kRefuse) {
    throw InputError("cannot resume, because the data has changed since the run began: {}",
                     data::describe_change(*cached, index));
  }
  const int64_t max_bad_rows = request.config.max_bad_rows;
  const bool is_allowed = same && cached->bad_rows() <= max_bad_rows;
  if (same && !is_allowed && if_changed == IfChanged::kRefuse) {
    throw InputError(
        "cannot resume, because the run left out {} bad rows, and data.max_bad_rows is {}",
        cached->bad_rows(), max_bad_rows);
  }
  if (is_allowed && is_complete(*cached)) {
    for (size_t i = 0; i < index.files.size(); ++i) {
      cached->files[i].path = index.files[i].path;
      cached->files[i].stamp = index.files[i].stamp;
      cached->files[i].stamp_settled = index.files[i].stamp_settled;
    }
    cached->save();
    warn_of_bad_rows(*cached, log);
    return;
  }
  clear_cache(cache);
  data::run_pre_pass(request, index, log);
  warn_of_bad_rows(index, log);
  index.save();
}

}  // namespace shoal
