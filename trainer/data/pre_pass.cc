#include "trainer/data/pre_pass.h"

#include <algorithm>
#include <set>

#include "trainer/data/bad_rows.h"
#include "trainer/data/id_watch.h"
#include "trainer/data/label_watch.h"
#include "trainer/data/order.h"
#include "trainer/data/recipe_columns.h"
#include "worker/features/fitter.h"

namespace shoal::data {
namespace {

using DataFile = DataIndex::DataFile;

// Small enough that a chunk and its fields stay in the processor's cache.
constexpr int64_t kChunkRows = 4096;
constexpr uint64_t kChunkBytes = 256 << 10;

class PrePass {
 public:
  PrePass(DataIndex& index, bool fits, int64_t max_bad_rows, const Log& log)
      : index_(index),
        log_(log),
        request_(input_columns(index.recipe)),
        bad_rows_(max_bad_rows, log),
        holdout_(index.holdout, index.seed),
        offsets_(index.folder / DataIndex::kOffsetsName),
        spool_(index.folder / DataIndex::kSpoolName) {
    if (fits) fitter_.emplace(index.recipe);
    for (const LabelSpec& label : index.recipe.labels()) {
      const LabelKind kind = label.type.kind;
      const bool are_words = label.positive || !label.classes.empty();
      for (const std::string& column : label.columns) {
        if (fits && (kind == LabelKind::kBinary || kind == LabelKind::kClass) &&
            std::ranges::count(index.recipe.columns(), column) > 0) {
          log.warn("the label column '{}' is also an input of the model", column);
        }
        request_.add(column, kind == LabelKind::kWeight ? "the rows' weights" : "data.label",
                     are_words ? ColumnRequest::Use::kText : ColumnRequest::Use::kNumber);
      }
      watches_.emplace_back(label);
    }
    request_.log = log;
    if (request_.columns.empty()) throw InputError("the model has no inputs to read from the data");
  }

  void run() {
    for (DataFile& file : index_.files) scan(file);
    if (fitter_) check_counts();
    warn_of_shared_files();
    for (const LabelWatch& watch : watches_) watch.warn_of_several_negatives(log_);
    uint64_t bytes = 0;
    for (const DataFile& file : index_.files) bytes += file.eval ? 0 : file.bytes;
    // Rows that are held out lie among the training rows, and are loaded with them.
    index_.window_rows = window_rows_for(bytes / std::max<int64_t>(index_.train_rows, 1));
    if (fitter_) index_.recipe = fitter_->finish();
    index_.offsets_bytes = offsets_.file().size();
    index_.spool_bytes = spool_.file().size();
    offsets_.commit();
    spool_.commit();
  }

 private:
  void scan(DataFile& file) {
    const Path path = file.path;
    const Format& format = format_of(path);
    const CacheFiles cache{offsets_.file(), spool_.file()};
    const auto scanner = format.scan(path, request_, &cache);
    file.first_row = index_.train_rows + index_.eval_rows;
    while (true) {
      const Chunk& chunk = scanner->next(kChunkRows, kChunkBytes);
      if (chunk.rows == 0) break;
      take_rows(file, scanner->layout(), chunk);
    }
    const File after = File::open(path);
    if (FileStamp::of(after) != file.stamp && digest_of(after) != file.digest) {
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

  void take_rows(DataFile& file, const Layout& layout, const Chunk& chunk) {
    const Path path = file.path;
    const Format& format = format_of(layout);
    std::vector<RowRef> rows = all_rows(chunk);
    const auto at_place = [&](const std::function<void()>& work) {
      with_place(path, [&](int64_t row) { return format.describe(path, rows[row]); }, work);
    };
    Columns columns;
    if (bad_rows_.allows_any()) {
      std::vector<BadRow> bad;
      at_place([&] {
        bad = find_bad_rows(rows, [&](std::span<const RowRef> part) {
          columns = format.decode(layout, part, Spaces::kTrim);
          check(columns);
        });
      });
      leave_out(bad, file, rows);
      if (rows.empty()) return;
      if (!bad.empty()) columns.clear();
    }
    at_place([&] {
      if (columns.empty()) columns = format.decode(layout, rows, Spaces::kTrim);
      observe(columns, file.eval);
    });
    if (file.rows == 0) id_watch_.observe(index_.recipe, columns, path, log_);
    file.rows += std::ssize(rows);
    file.bytes += chunk.bytes.size() * rows.size() / chunk.rows;
  }

  void leave_out(const std::vector<BadRow>& bad, DataFile& file, std::vector<RowRef>& rows) {
    for (int64_t i = 0; i < std::ssize(bad); ++i) {
      bad_rows_.add(file.path, bad[i]);
      file.bad_rows.push_back(file.rows + bad[i].row.index - i);
      rows[bad[i].row.index].chunk = nullptr;
    }
    std::erase_if(rows, [](RowRef row) { return row.chunk == nullptr; });
  }

  // Throws as `observe` does, but learns nothing.
  void check(const Columns& columns) {
    if (fitter_) {
      fitter_->observe(columns, std::vector<bool>(columns.begin()->second.rows(), false));
    } else {
      index_.recipe.apply(columns);
    }
    index_.recipe.read_labels(columns);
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
    for (size_t i = 0; i < labels.size(); ++i) watches_[i].observe(columns, labels[i], eval);
  }

  std::string describe_files(bool eval) const {
    const auto first = std::ranges::find(index_.files, eval, &DataFile::eval);
    const auto others = std::ranges::count(index_.files, eval, &DataFile::eval) - 1;
    return others == 0 ? first->path : fmt::format("{} and {} more", first->path, others);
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
    for (const LabelWatch& watch : watches_) {
      watch.require_positives(describe_files(false));
      if (has_eval_files) watch.warn_unless_eval_positives(describe_files(true), log_);
    }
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
  ColumnRequest request_;
  std::optional<RecipeFitter> fitter_;
  BadRowAllowance bad_rows_;
  Holdout holdout_;
  AtomicFile offsets_;
  AtomicFile spool_;
  std::vector<LabelWatch> watches_;
  IdWatch id_watch_;
  std::vector<std::string> empty_files_;
};

}  // namespace

void run_pre_pass(const DataRequest& request, DataIndex& index, const Log& log) {
  PrePass(index, !request.fitted, request.config.max_bad_rows, log).run();
}

}  // namespace shoal::data
