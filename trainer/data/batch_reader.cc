#include <algorithm>
#include <cstring>
#include <map>

#include "trainer/data/data_index.h"
#include "trainer/data/dataset.h"
#include "trainer/data/order.h"
#include "trainer/data/recipe_columns.h"
#include "trainer/data/row_loader.h"

namespace shoal {
namespace {

// Bounds what is loaded at once in file order, gaps between rows included.
constexpr int64_t kMaxOrderedRows = 8192;

// Rows that were decoded together, and their places in the batch.
struct Part {
  Batch batch;
  std::vector<int64_t> places;
};

Batch allocate_batch(const Recipe& recipe, int64_t rows) {
  Batch batch{.row_numbers = std::vector<int64_t>(rows)};
  for (const Feature& feature : recipe.features()) {
    Shape shape = feature.input.shape;
    shape.insert(shape.begin(), rows);
    batch.inputs.emplace(feature.input.name, Tensor(feature.input.dtype, shape));
  }
  for (const LabelSpec& label : recipe.labels()) {
    batch.labels.push_back(label.type.kind == LabelKind::kClass
                               ? Tensor(DType::kInt64, {rows})
                               : Tensor(DType::kFloat32, {rows, label.type.width}));
  }
  return batch;
}

void scatter(const Tensor& rows, const std::vector<int64_t>& places, const Tensor& out) {
  const size_t row_bytes = rows.bytes().size() / places.size();
  for (size_t i = 0; i < places.size() && row_bytes > 0; ++i) {
    std::memcpy(&out.bytes()[places[i] * row_bytes], &rows.bytes()[i * row_bytes], row_bytes);
  }
}

Batch assemble(const Recipe& recipe, std::vector<Part> parts, int64_t rows) {
  if (parts.size() == 1) return std::move(parts[0].batch);
  Batch batch = allocate_batch(recipe, rows);
  for (const auto& [part, places] : parts) {
    for (const auto& [name, tensor] : part.inputs) scatter(tensor, places, batch.inputs.at(name));
    for (size_t i = 0; i < part.labels.size(); ++i)
      scatter(part.labels[i], places, batch.labels[i]);
    for (size_t i = 0; i < places.size(); ++i) batch.row_numbers[places[i]] = part.row_numbers[i];
  }
  return batch;
}

void check_range(int64_t begin, int64_t end, int64_t rows) {
  if (begin < 0 || end < begin || (end > rows && end > begin)) {
    throw Error("cannot read places {} to {} of {} rows", begin, end, rows);
  }
}

}  // namespace

class BatchReader::Impl {
 public:
  explicit Impl(std::shared_ptr<const DataIndex> index)
      : index_(std::move(index)),
        holdout_(index_->holdout, index_->seed),
        window_loader_(*index_),
        ordered_loader_(*index_) {}

  Batch read_train(int64_t epoch, int64_t begin, int64_t end) {
    check_range(begin, end, index_->train_rows);
    if (!index_->shuffle) {
      return read_in_order(begin, end, [&](int64_t n) { return holdout_.training_row(n); });
    }
    std::vector<Part> parts;
    for (int64_t place = begin; place < end;) {
      if (epoch != epoch_ || place < window_.begin || place >= window_.end()) enter(epoch, place);
      std::vector<data::LoadedRow> rows(std::min(end, window_.end()) - place);
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        rows[i] = window_rows_[window_.shuffled[place - window_.begin + i]];
      }
      decode(rows, place - begin, parts);
      place += std::ssize(rows);
    }
    return assemble(index_->recipe, std::move(parts), end - begin);
  }

  Batch read_eval(int64_t begin, int64_t end) {
    check_range(begin, end, index_->eval_rows);
    return read_in_order(begin, end, [&](int64_t n) {
      return index_->holdout > 0 ? holdout_.held_row(n) : index_->train_rows + n;
    });
  }

 private:
  void enter(int64_t epoch, int64_t place) {
    window_ = {};  // In case loading fails.
    const data::ShuffledOrder order{index_->train_rows, index_->window_rows, index_->seed};
    data::Window window = order.window_at(epoch, place);
    for (int64_t& row : window.rows) row = holdout_.training_row(row);
    window_rows_ = window_loader_.load(window.rows);
    window_ = std::move(window);
    epoch_ = epoch;
  }

  template <typename RowAt>
  Batch read_in_order(int64_t begin, int64_t end, const RowAt& row_at) {
    const int64_t step = std::min(kMaxOrderedRows, index_->window_rows);
    std::vector<Part> parts;
    for (int64_t place = begin; place < end; place += step) {
      std::vector<int64_t> numbers(std::min(step, end - place));
      for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = row_at(place + i);
      decode(ordered_loader_.load(numbers), place - begin, parts);
    }
    return assemble(index_->recipe, std::move(parts), end - begin);
  }

  // Adds a part for each layout among `rows`, which have the places from `first_place` on.
  void decode(std::span<const data::LoadedRow> rows, int64_t first_place,
              std::vector<Part>& parts) const {
    std::map<size_t, std::pair<Part, std::vector<data::RowRef>>> by_layout;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      auto& [part, refs] = by_layout[rows[i].layout];
      part.places.push_back(first_place + i);
      part.batch.row_numbers.push_back(rows[i].number);
      refs.push_back(rows[i].ref);
    }
    for (auto& [layout, group] : by_layout) {
      transform(index_->layouts[layout], group.second, group.first.batch);
      parts.push_back(std::move(group.first));
    }
  }

  void transform(const data::Layout& layout, std::span<const data::RowRef> refs,
                 Batch& batch) const {
    const data::Format& format = data::format_of(layout);
    const auto path_of = [&](int64_t row) {
      return Path(index_->files[index_->file_of(batch.row_numbers[row])].path);
    };
    data::with_place(
        path_of(0), [&](int64_t row) { return format.describe(path_of(row), refs[row]); },
        [&] {
          const Columns columns = format.decode(layout, refs, data::Spaces::kTrim);
          batch.inputs = index_->recipe.apply(columns);
          batch.labels = index_->recipe.read_labels(columns);
        });
  }

  std::shared_ptr<const DataIndex> index_;
  data::Holdout holdout_;
  // Two loaders, so that an evaluation in mid-epoch leaves the window in memory.
  data::RowLoader window_loader_;
  data::RowLoader ordered_loader_;
  int64_t epoch_ = 0;
  data::Window window_;
  std::span<const data::LoadedRow> window_rows_;
};

BatchReader::BatchReader(const Dataset& dataset) : impl_(std::make_unique<Impl>(dataset.index_)) {}
BatchReader::BatchReader(BatchReader&&) noexcept = default;
BatchReader& BatchReader::operator=(BatchReader&&) noexcept = default;
BatchReader::~BatchReader() = default;

Batch BatchReader::read_train(int64_t epoch, int64_t begin, int64_t end) {
  return impl_->read_train(epoch, begin, end);
}

Batch BatchReader::read_eval(int64_t begin, int64_t end) { return impl_->read_eval(begin, end); }

}  // namespace shoal
