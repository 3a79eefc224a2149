#include <algorithm>
#include <set>

#include "trainer/data/data_index.h"
#include "trainer/data/dataset.h"
#include "trainer/data/order.h"
#include "trainer/data/recipe_columns.h"
#include "worker/features/fitter.h"
#include "worker/features/text.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using DataFile = DataIndex::DataFile;

// Small enough that a chunk and its fields stay in the processor's cache.
constexpr int64_t kChunkRows = 4096;
constexpr uint64_t kChunkBytes = 256 << 10;
constexpr size_t kNegativesShown = 5;

Recipe plan_recipe(const DataRequest& request) {
  const DataConfig& config = request.config;
  return Recipe::plan(request.inputs, config.inputs, request.labels, config.names);
}

DataIndex settings_of(const DataRequest& request) {
  const DataConfig& config = request.config;
  DataIndex index{
      .seed = request.seed, .shuffle = config.shuffle, .holdout = config.holdout.value_or(0)};
  index.recipe = request.fitted ? *request.fitted : plan_recipe(request);
  index.settings_digest = data::digest_of(std::string_view(fmt::format(
      "{} {} {} {}", index.seed, index.shuffle, index.holdout, index.recipe.to_json())));
  return index;
}

// Everything that is known without reading rows. Digests come from `cached` where they can.
DataIndex identify(const DataRequest& request, const std::optional<DataIndex>& cached) {
  const DataConfig& config = request.config;
  DataIndex index = settings_of(request);
  for (const Path& path : data::list_files(config.train)) index.files.push_back({path, false});
  for (const Path& path : data::list_files(config.eval)) index.files.push_back({path, true});

  std::string all = index.settings_digest;
  for (size_t i = 0; i < index.files.size(); ++i) {
    DataFile& file = index.files[i];
    const File opened = File::open(file.path);
    file.stamp = data::FileStamp::of(opened);
    file.stamp_settled = file.stamp.settled();
    const DataFile* const old = cached && i < cached->files.size() ? &cached->files[i] : nullptr;
    const bool known =
        old && old->path == file.path && old->stamp_settled && old->stamp == file.stamp;
    file.digest = known ? old->digest : data::digest_of(opened);
    all += (file.eval ? " eval " : " train ") + file.digest;
  }
  index.fingerprint = data::digest_of(std::string_view(all));
  return index;
}

std::string describe_change(const DataIndex& before, const DataIndex& now) {
  if (before.seed != now.seed) return fmt::format("the seed was {}", before.seed);
  if (before.settings_digest != now.settings_digest) {
    return "the [data] settings, the model's inputs or the loss are different";
  }
  if (before.files.size() != now.files.size()) {
    return fmt::format("there were {} files, and now there are {}", before.files.size(),
                       now.files.size());
  }
  for (size_t i = 0; i < now.files.size(); ++i) {
    if (before.files[i].digest != now.files[i].digest) {
      return fmt::format("{} has different content", now.files[i].path);
    }
  }
  return "a file has moved between data.train and data.eval";
}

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

// Reads every row once, and fills in the rest of an index from `identify`.
class PrePass {
 public:
  PrePass(DataIndex& index, bool fits, const Log& log)
      : index_(index),
        log_(log),
        request_(data::input_columns(index.recipe)),
        holdout_(index.holdout, index.seed),
        offsets_(index.folder / DataIndex::kOffsetsName),
        spool_(index.folder / DataIndex::kSpoolName) {
    if (fits) fitter_.emplace(index.recipe);
    for (const LabelSpec& label : index.recipe.labels()) {
      const LabelKind kind = label.type.kind;
      for (const std::string& column : label.columns) {
        if (fits && (kind == LabelKind::kBinary || kind == LabelKind::kClass) &&
            std::ranges::count(index.recipe.columns(), column) > 0) {
          log.warn("the label column '{}' is also an input of the model", column);
        }
        request_.add(column, kind == LabelKind::kWeight ? "the rows' weights" : "data.label");
      }
      watches_.push_back({&label});
    }
    if (request_.columns.empty()) throw InputError("the model has no inputs to read from the data");
  }

  void run() {
    for (DataFile& file : index_.files) scan(file);
    if (fitter_) check_counts();
    warn_of_shared_files();
    for (const LabelWatch& watch : watches_) warn_of_several_negatives(watch);
    uint64_t bytes = 0;
    for (const DataFile& file : index_.files) bytes += file.eval ? 0 : file.bytes;
    // Rows that are held out lie among the training rows, and are loaded with them.
    index_.window_rows = data::window_rows_for(bytes / std::max<int64_t>(index_.train_rows, 1));
    if (fitter_) index_.recipe = fitter_->finish();
    index_.offsets_bytes = offsets_.file().size();
    index_.spool_bytes = spool_.file().size();
    offsets_.commit();
    spool_.commit();
  }

 private:
  // What has been seen of a label with a `positive`.
  struct LabelWatch {
    const LabelSpec* label;
    bool positive_in_train = false;
    bool positive_in_eval = false;
    std::string first_label;
    std::set<std::string> negatives;
  };

  void scan(DataFile& file) {
    const Path path = file.path;
    const data::Format& format = data::format_of(path);
    const data::CacheFiles cache{offsets_.file(), spool_.file()};
    const auto scanner = format.scan(path, request_, &cache);
    file.first_row = index_.train_rows + index_.eval_rows;
    while (true) {
      const data::Chunk& chunk = scanner->next(kChunkRows, kChunkBytes);
      if (chunk.rows == 0) break;
      const std::vector<data::RowRef> rows = data::all_rows(chunk);
      data::with_place(
          path, [&](int64_t row) { return format.describe(path, rows[row]); },
          [&] {
            const Columns columns = format.decode(scanner->layout(), rows, data::Spaces::kTrim);
            observe(columns, file.eval);
            if (file.rows == 0 && !warned_of_ids_) {
              warned_of_ids_ = data::warn_of_decimal_ids(index_.recipe, columns, path, log_);
            }
          });
      file.rows += chunk.rows;
      file.bytes += chunk.bytes.size();
    }
    const File after = File::open(path);
    if (data::FileStamp::of(after) != file.stamp && data::digest_of(after) != file.digest) {
      throw InputError("{} changed while it was being read", file.path);
    }
    if (file.rows == 0) {
      empty_files_.push_back(file.path);
      return;
    }
    file.placement = scanner->placement();
    file.layout = std::ranges::find(index_.layouts, scanner->layout()) - index_.layouts.begin();
    if (file.layout == index_.layouts.size()) index_.layouts.push_back(scanner->layout());
  }

  void observe(const Columns& columns, bool eval) {
    const int64_t first_row = index_.train_rows + index_.eval_rows;
    const int64_t rows = columns.begin()->second.rows();
    std::vector<bool> training(rows);
    for (int64_t row = 0; row < rows; ++row) {
      training[row] = !eval && !holdout_.contains(first_row + row);
      ++(training[row] ? index_.train_rows : index_.eval_rows);
    }
    if (fitter_) {
      fitter_->observe(columns, training);
    } else {
      index_.recipe.apply(columns);
    }
    const std::vector<Tensor> labels = index_.recipe.read_labels(columns);
    for (size_t i = 0; i < labels.size(); ++i) {
      if (watches_[i].label->positive) note(watches_[i], columns, labels[i].values<float>(), eval);
    }
  }

  static void note(LabelWatch& watch, const Columns& columns, std::span<const float> labels,
                   bool eval) {
    const Column& column = columns.at(watch.label->columns[0]);
    (eval ? watch.positive_in_eval : watch.positive_in_train) |=
        std::ranges::count(labels, 1.0f) > 0;
    if (watch.first_label.empty()) watch.first_label = column.cell_text(0);
    if (watch.label->columns.size() > 1) return;
    for (int64_t i = 0; i < std::ssize(labels) && watch.negatives.size() < kNegativesShown; ++i) {
      if (labels[i] == 0) watch.negatives.insert(column.cell_text(i));
    }
  }

  // A second spelling of the positive label would otherwise be learned as its opposite.
  void warn_of_several_negatives(const LabelWatch& watch) const {
    if (watch.negatives.size() < 2) return;
    std::string list;
    for (const std::string& text : watch.negatives)
      list += (list.empty() ? "" : ", ") + in_quotes(text);
    log_.warn(
        "column '{}' has more than two labels, and all but data.positive = \"{}\" count as "
        "negative: {}{}",
        watch.label->columns[0], *watch.label->positive, list,
        watch.negatives.size() >= kNegativesShown ? " and perhaps more" : "");
  }

  std::string describe_files(bool eval) const {
    const auto first = std::ranges::find(index_.files, eval, &DataFile::eval);
    const auto others = std::ranges::count(index_.files, eval, &DataFile::eval) - 1;
    return others == 0 ? first->path : fmt::format("{} and {} more", first->path, others);
  }

  void check_positives(const LabelWatch& watch, bool has_eval_files) const {
    if (watch.label->positive && !watch.positive_in_train) {
      throw InputError(
          "data.positive = \"{}\" never occurs in column '{}' of {}, whose first "
          "label is \"{}\"",
          *watch.label->positive, watch.label->columns[0], describe_files(false),
          watch.first_label);
    }
    if (watch.label->positive && has_eval_files && !watch.positive_in_eval) {
      log_.warn(
          "data.positive = \"{}\" never occurs in column '{}' of {}, so every eval row "
          "counts as negative",
          *watch.label->positive, watch.label->columns[0], describe_files(true));
    }
  }

  void check_counts() const {
    const bool has_eval_files = index_.files.back().eval;
    const int64_t rows = index_.train_rows + (has_eval_files ? 0 : index_.eval_rows);
    if (rows == 0) throw InputError("data.train has no rows: {}", describe_files(false));
    if (index_.holdout > 0 && (index_.train_rows == 0 || index_.eval_rows == 0)) {
      throw InputError("data.holdout = {} of {} rows leaves no rows for {}", index_.holdout, rows,
                       index_.train_rows == 0 ? "training" : "evaluation");
    }
    if (has_eval_files && index_.eval_rows == 0) {
      throw InputError("data.eval has no rows: {}", describe_files(true));
    }
    for (const LabelWatch& watch : watches_) check_positives(watch, has_eval_files);
    if (!empty_files_.empty()) {
      log_.warn("{} has no rows{}", empty_files_[0],
                empty_files_.size() > 1 ? fmt::format(", nor have {} more", empty_files_.size() - 1)
                                        : "");
    }
  }

  void warn_of_shared_files() const {
    std::set<std::string_view> trained;
    for (const DataFile& file : index_.files) {
      if (!file.eval) {
        trained.insert(file.digest);
      } else if (file.rows > 0 && trained.contains(file.digest)) {
        log_.warn("the rows of {} are in both data.train and data.eval", file.path);
        return;
      }
    }
  }

  DataIndex& index_;
  const Log& log_;
  data::ColumnRequest request_;
  std::optional<RecipeFitter> fitter_;
  data::Holdout holdout_;
  AtomicFile offsets_;
  AtomicFile spool_;
  std::vector<LabelWatch> watches_;
  bool warned_of_ids_ = false;
  std::vector<std::string> empty_files_;
};

}  // namespace

void prepare_dataset(const DataRequest& request, const Path& cache, IfChanged if_changed,
                     const Log& log) {
  check_data_config(request.config);
  std::optional<DataIndex> cached = DataIndex::load(cache);
  if (if_changed == IfChanged::kKeep) {
    if (!cached) throw InputError("cannot resume, because {} is damaged or gone", cache.string());
    const DataIndex now = settings_of(request);
    if (cached->settings_digest == now.settings_digest) return;
    throw InputError("cannot resume, because {}", describe_change(*cached, now));
  }
  DataIndex index = identify(request, cached);
  index.folder = cache;

  const bool same = cached && cached->fingerprint == index.fingerprint;
  if (cached && !same && if_changed == IfChanged::kRefuse) {
    throw InputError("cannot resume, because the data has changed since the run began: {}",
                     describe_change(*cached, index));
  }
  if (same && is_complete(*cached)) {
    for (size_t i = 0; i < index.files.size(); ++i) {
      cached->files[i].path = index.files[i].path;
      cached->files[i].stamp = index.files[i].stamp;
      cached->files[i].stamp_settled = index.files[i].stamp_settled;
    }
    cached->save();
    return;
  }
  clear_cache(cache);
  PrePass(index, !request.fitted, log).run();
  index.save();
}

}  // namespace shoal
