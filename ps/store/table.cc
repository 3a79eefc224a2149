#include "ps/store/table.h"

#include <array>

namespace shoal::ps {
namespace {

// Fewer keys than this are not worth another thread's wake-up.
constexpr size_t kPartKeys = 2048;
constexpr size_t kReadBatch = 1024;
constexpr size_t kPackedBatch = 64;
// What an update's buffers take for a key, besides its old weights.
constexpr size_t kScratchBytesPerKey = 64;
constexpr size_t kScratchKeysAlwaysKept = size_t{128} << 10;

// A call to memcpy costs more than a narrow row does.
inline void copy_row(const float* from, size_t width, float* to) {
  constexpr size_t kPiece = 4;
  if (width % kPiece != 0 || width > 8 * kPiece) {
    std::copy_n(from, width, to);
    return;
  }
  for (size_t i = 0; i < 8 * kPiece && i < width; i += kPiece) {
    __builtin_memcpy(to + i, from + i, kPiece * sizeof(float));
  }
}

}  // namespace

Table::Table(const ParameterConfig& config, const Placement& placement)
    : Parameter(config, placement),
      format_(config),
      record_size_(format_.record_size()),
      padding_(padding_key(config)) {}

int64_t Table::bytes() const {
  const size_t scratch = scratch_keys_ * (kScratchBytesPerKey + format_.width() * sizeof(float));
  return stored_bytes() + static_cast<int64_t>(scratch + before_images_.bytes());
}

std::vector<int64_t> Table::keys(int shard) const {
  const std::vector<ListedRow> rows = list(shard).rows;
  std::vector<int64_t> keys(rows.size());
  std::ranges::transform(rows, keys.begin(), &ListedRow::key);
  std::ranges::sort(keys);
  return keys;
}

// Calls `visit(i, row)` for each key in order. The row is good until the call returns.
template <typename Visit>
void Table::for_each_row(std::span<const int64_t> keys, int plane, ReadMode mode,
                         bool before_update, const Visit& visit) const {
  const size_t width = format_.width(plane);
  const size_t offset = format_.offset(plane);
  const bool is_packed = plane == kValueBuffer && format_.is_packed();
  const size_t begin_byte = offset * sizeof(float);
  const size_t end_byte = format_.offset(plane + 1) * sizeof(float);
  std::vector<float> made(width);
  const auto row_of = [&](int64_t key, const float* record) -> const float* {
    if (before_update) {
      const Undo& undo = undo_[ShardRange::part_of(placement().shard_of(key), undo_.size())];
      if (const std::optional<size_t> index = undo.sum.find(key)) {
        if (!undo.was_absent[*index]) return &undo.values[*index * width];
        record = nullptr;
      }
    }
    if (record == nullptr) {
      read_absent(key, plane, mode, before_update, made.data());
    } else if (is_packed) {
      format_.read(record, plane, made.data());
    } else {
      return record + offset;
    }
    return made.data();
  };
  std::array<float*, kReadBatch> records;
  for (size_t first = 0; first < keys.size(); first += kReadBatch) {
    const auto batch = keys.subspan(first, std::min(kReadBatch, keys.size() - first));
    locate(batch, records.data());
    const std::span<float* const> found(records.data(), batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      prefetch_rows_ahead(found, i, begin_byte, end_byte);
      visit(first + i, row_of(batch[i], records[i]));
    }
  }
}

void Table::read(const Selection& selection, size_t first, size_t last, ReadMode mode,
                 bool before_update, float* out) const {
  const size_t width = format_.width(selection.buffer);
  std::span<const int64_t> keys = selection.keys.as<int64_t>();
  const std::span<const int64_t> offsets = selection.offsets.as<int64_t>();
  if (offsets.empty()) {
    for_each_row(
        keys.subspan(first, last - first), selection.buffer, mode, before_update,
        [=](size_t i, const float* row) { copy_row(row, width, out + (first + i) * width); });
    return;
  }
  const std::span<const float> weights = selection.weights.as<float>();
  std::fill(out + first * width, out + last * width, 0.0F);
  size_t bag = first;
  for_each_row(keys.subspan(offsets[first], offsets[last] - offsets[first]), selection.buffer, mode,
               before_update, [&](size_t i, const float* row) {
                 const int64_t at = offsets[first] + static_cast<int64_t>(i);
                 while (at >= offsets[bag + 1]) ++bag;
                 if (keys[at] == padding_) return;
                 const float weight = weights.empty() ? 1 : weights[at];
                 float* sum = out + bag * width;
#pragma omp simd
                 for (size_t j = 0; j < width; ++j) sum[j] += weight * row[j];
               });
}

void Table::read_gradient(std::span<const int64_t> keys, float* out) const {
  const size_t width = format_.width();
  GradientSum sum;
  sum.assign(gradient().slices, width, {placement(), ShardRange(), padding_});
  for (const int64_t key : keys) {
    const std::optional<size_t> index = sum.find(key);
    for (size_t j = 0; j < width; ++j) {
      *out++ = index ? sum.gradients()[*index][j] * gradient().scale : 0;
    }
  }
}

void Table::check_keys_rise(int shard, std::span<const int64_t> keys) const {
  const bool is_dynamic = config().kind == ParameterKind::kDynamicTable;
  for (size_t i = 0; i < keys.size(); ++i) {
    const int64_t key = keys[i];
    const bool can_exist = is_dynamic ? key != padding_ : key >= 0 && key < placement().rows();
    if (!can_exist || placement().shard_of(key) != shard || (i > 0 && key <= keys[i - 1])) {
      refuse_shard(shard, "key " + std::to_string(key) + " is out of place");
    }
  }
}

void Table::load_row(const ShardData& data, size_t row, float* record) const {
  if (std::ssize(data.planes) < format_.planes()) format_.reset_slots(record);
  for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
    format_.write(&data.planes[plane][row * format_.width(plane)], plane, record);
  }
}

size_t Table::stage(std::span<const Slice> slices, bool assigns, int threads) {
  slices_ = slices;
  assigns_ = assigns;
  staged_keys_ = 0;
  for (const Slice& slice : slices) staged_keys_ += slice.of.keys.as<int64_t>().size();
  parts_.resize(std::clamp<size_t>(staged_keys_ / kPartKeys, 1, std::min(threads, kShardCount)));
  for (Part& part : parts_) part.prepared = false;
  return parts_.size();
}

int64_t Table::most_image_bytes() const {
  const size_t image_bytes = sizeof(ListedRow) + record_size_ * sizeof(float);
  return before_images_.empty() ? 0 : static_cast<int64_t>(staged_keys_ * image_bytes);
}

void Table::prepare(size_t part) {
  if (!parts_[part].prepared) gather(part, /*committing=*/false);
}

void Table::gather(size_t part, bool committing) {
  Part& rows = parts_[part];
  rows.prepared = true;
  if (assigns_) {
    rows.sum.assign_keys(slices_, {placement(), shards_of(part)});
  } else {
    rows.sum.assign(slices_, format_.width(), {placement(), shards_of(part), padding_});
  }
  rows.records.resize(rows.sum.keys().size());
  rows.is_new.assign(rows.records.size(), false);
  find_rows(part, rows, committing);
}

bool Table::is_staged(int64_t key) const {
  return parts_[ShardRange::part_of(placement().shard_of(key), parts_.size())]
      .sum.find(key)
      .has_value();
}

void Table::measure(size_t part) {
  prepare(part);
  const GradientSum& sum = parts_[part].sum;
  ShardSums squares{};
  for (size_t i = 0; i < sum.keys().size(); ++i) {
    squares[placement().shard_of(sum.keys()[i])] +=
        squared_norm_of_sum(sum.gradients().subspan(i, 1), 0, format_.width());
  }
  const ShardRange shards = shards_of(part);
  for (int shard = shards.begin; shard < shards.end; ++shard) squares_[shard] = squares[shard];
}

void Table::add_squares(ShardSums& sums) const {
  std::ranges::transform(sums, squares_, sums.begin(), std::plus());
}

void Table::open() {
  // Gives back what one huge update, such as a bulk load, left behind.
  if (scratch_keys_ > std::max(kScratchKeysAlwaysKept, 8 * staged_keys_)) {
    scratch_keys_ = 0;
    undo_.clear();
    if (!is_prepared()) parts_ = std::vector<Part>(parts_.size());
  }
  scratch_keys_ = std::max(scratch_keys_, staged_keys_);
  undo_.resize(parts_.size());
}

void Table::update(size_t part, const UpdateRule& rule) {
  Part& rows = parts_[part];
  Undo& undo = undo_[part];
  // The last update's sum is no longer needed, and its buffers are warm.
  if (!rows.prepared) {
    std::swap(rows.sum, undo.sum);
    gather(part, /*committing=*/true);
  }
  claim_rows(part, rows);
  const size_t floats = keeps_previous() ? rows.records.size() * format_.width() : 0;
  if (undo.values.size() < floats) undo.values.resize(floats);
  float* const old_values = keeps_previous() ? undo.values.data() : nullptr;
  if (assigns_) {
    assign(rows, old_values);
  } else if (format_.is_packed()) {
    step_packed(rows, rule, old_values);
  } else {
    rule.apply({.width = format_.width(),
                .records = rows.records,
                .gradients = rows.sum.gradients().data(),
                .old_values = old_values});
  }
  std::swap(rows.sum, undo.sum);
  std::swap(rows.is_new, undo.was_absent);
}

void Table::step_packed(Part& rows, const UpdateRule& rule, float* old_values) const {
  const size_t size = format_.unpacked_size();
  const size_t total = rows.records.size();
  rows.unpacked.resize(std::min(kPackedBatch, total) * size);
  std::array<float*, kPackedBatch> copies;
  for (size_t first = 0; first < total; first += kPackedBatch) {
    const size_t count = std::min(kPackedBatch, total - first);
    float* const* records = &rows.records[first];
    for (size_t i = 0; i < count; ++i) {
      prefetch_records_ahead(rows, first + i);
      copies[i] = records[i] != nullptr ? &rows.unpacked[i * size] : nullptr;
      if (copies[i] != nullptr) format_.unpack(records[i], copies[i]);
    }
    rule.apply(
        {.width = format_.width(),
         .records = std::span(copies).first(count),
         .gradients = &rows.sum.gradients()[first],
         .old_values = old_values != nullptr ? old_values + first * format_.width() : nullptr});
    for (size_t i = 0; i < count; ++i) {
      if (copies[i] == nullptr) continue;
      format_.pack(copies[i], rows.sum.keys()[first + i], state().optimizer_steps, records[i]);
    }
  }
}

void Table::assign(const Part& rows, float* old_values) const {
  for (size_t i = 0; i < rows.records.size(); ++i) {
    format_.read(rows.records[i], kValueBuffer, old_values + i * format_.width());
  }
  for (const Slice& slice : slices_) {
    const int plane = slice.of.buffer;
    const float* values = slice.values.as<float>().data();
    for (const int64_t key : slice.of.keys.as<int64_t>()) {
      // Other parts have the keys that are not found.
      if (const auto index = rows.sum.find(key)) format_.write(values, plane, rows.records[*index]);
      values += format_.width(plane);
    }
  }
}

}  // namespace shoal::ps
