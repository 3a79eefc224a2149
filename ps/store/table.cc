#include "ps/store/table.h"

#include <array>
#include <cstring>

#include "common/error.h"

namespace shoal::ps {
namespace {

// Fewer keys than this are not worth another thread's wake-up.
constexpr size_t kPartKeys = 2048;
constexpr size_t kReadBatch = 1024;
constexpr size_t kRowsAhead = 64;

}  // namespace

Table::Table(const ParameterConfig& config, const Placement& placement,
             std::optional<int64_t> frozen_key)
    : Parameter(config, placement),
      width_(placement.width()),
      record_size_(width_ * (1 + slot_names(config.optimizer).size())),
      frozen_key_(frozen_key) {}

void Table::reserve_records(size_t count) {
  if (!records_.reserve(count * record_size_)) {
    throw Error("there is no memory for {} rows of table '{}' ({} bytes with optimizer state)",
                count, config().name, count * record_size_ * sizeof(float));
  }
}

void Table::reset_slots(float* record) const {
  for (size_t slot = 0; (slot + 1) * width_ < record_size_; ++slot) {
    std::fill_n(record + (slot + 1) * width_, width_, initial_slot_value(config().optimizer, slot));
  }
}

void Table::read(std::span<const int64_t> keys, ReadMode mode, bool before_update,
                 float* out) const {
  std::array<float*, kReadBatch> records;
  for (size_t first = 0; first < keys.size(); first += kReadBatch) {
    const auto batch = keys.subspan(first, std::min(kReadBatch, keys.size() - first));
    locate(batch, records.data());
    for (size_t i = 0; i < batch.size(); ++i, out += width_) {
      if (i + kRowsAhead < batch.size()) __builtin_prefetch(records[i + kRowsAhead]);
      if (records[i] == nullptr) {
        read_absent(batch[i], mode, out);
      } else {
        std::memcpy(out, records[i], width_ * sizeof(float));
      }
      if (before_update) undo_update(batch[i], mode, out);
    }
  }
}

void Table::undo_update(int64_t key, ReadMode mode, float* out) const {
  const Part& part = parts_[part_of(key)];
  const std::optional<size_t> index = part.sum.find(key);
  if (!index) return;
  if (part.was_absent[*index]) {
    read_absent(key, mode, out);
  } else {
    std::copy_n(&part.old_values[*index * width_], width_, out);
  }
}

size_t Table::begin_update(std::span<const Slice> slices, int threads) {
  slices_ = slices;
  size_t keys = 0;
  for (const Slice& slice : slices) keys += slice.keys.size();
  expect_new_rows(keys);
  part_count_ = std::clamp<size_t>(keys / kPartKeys, 1, std::min(threads, kShardCount));
  if (parts_.size() < part_count_) parts_.resize(part_count_);
  return part_count_;
}

void Table::add_up(size_t part) {
  std::vector<GradientSum::Row>& picked = parts_[part].picked;
  const size_t width = width_;
  size_t count = 0;
  for (const auto [keys, values] : slices_) {
    if (picked.size() < count + keys.size()) picked.resize(count + keys.size());
    // Which part a key is in cannot be predicted, so pick this part's without branching.
    for (size_t i = 0; i < keys.size(); ++i) {
      picked[count] = {keys[i], &values[i * width]};
      count += static_cast<size_t>(part_of(keys[i]) == part) &
               static_cast<size_t>(keys[i] != frozen_key_);
    }
  }
  parts_[part].sum.assign(std::span(picked).first(count), width);
}

void Table::update(size_t part, const UpdateRule& rule) {
  add_up(part);
  Part& mine = parts_[part];
  const std::span<const int64_t> keys = mine.sum.keys();
  mine.records.resize(keys.size());
  mine.was_absent.assign(keys.size(), false);
  if (mine.old_values.size() < keys.size() * width_) mine.old_values.resize(keys.size() * width_);
  locate(keys, mine.records.data());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (mine.records[i] != nullptr) continue;
    mine.records[i] = insert(keys[i]);
    mine.was_absent[i] = true;
  }
  rule.apply({.width = width_,
              .records = mine.records,
              .gradients = mine.sum.gradients().data(),
              .old_values = mine.old_values.data()});
}

}  // namespace shoal::ps
