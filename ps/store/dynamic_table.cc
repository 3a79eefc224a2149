#include "ps/store/dynamic_table.h"

#include <xxhash.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "common/error.h"

namespace shoal::ps {
namespace {

// The Box-Muller transform: two independent standard normal values.
std::pair<float, float> normal_pair(uint64_t bits) {
  const float positive = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(bits & 0xffffff) * 0x1p-24F;
  const float radius = std::sqrt(-2 * std::log(positive));
  const float angle = 2 * std::numbers::pi_v<float> * turn;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

}  // namespace

DynamicTable::DynamicTable(const ParameterConfig& config, const Placement& placement)
    : Table(config, placement, 0),
      stream_(random_bits(config.seed, XXH3_64bits(config.name.data(), config.name.size()))) {}

void DynamicTable::add_keys(std::span<const int64_t> keys) {
  expect_new_rows(keys.size());
  for (const int64_t key : keys) add_record(key);
}

ShardView DynamicTable::shard(int shard) {
  ShardView view{.slot_stride = width()};
  for (const auto& [key, index] : indexes_[shard].sorted()) {
    view.keys.push_back(key);
    view.pieces.push_back(piece(record(index)));
  }
  return view;
}

void DynamicTable::locate(std::span<const int64_t> keys, float** records) const {
  constexpr size_t kKeysAhead = 16;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kKeysAhead < keys.size()) {
      const int64_t ahead = keys[i + kKeysAhead];
      indexes_[placement().shard_of(ahead)].prefetch(ahead);
    }
    const std::optional<uint32_t> index = indexes_[placement().shard_of(keys[i])].find(keys[i]);
    records[i] = index ? record(*index) : nullptr;
  }
}

void DynamicTable::expect_new_rows(size_t most) {
  constexpr uint32_t kMostRows = std::numeric_limits<uint32_t>::max();
  if (most > kMostRows - size_) {
    throw Error("table '{}' would pass {} rows on one server", config().name, kMostRows);
  }
  reserve_records(size_ + most);
}

float* DynamicTable::add_record(int64_t key) {
  const uint32_t index = size_.fetch_add(1, std::memory_order_relaxed);
  indexes_[placement().shard_of(key)].insert(key, index);
  return record(index);
}

float* DynamicTable::insert(int64_t key) {
  float* added = add_record(key);
  draw_row(key, added);
  reset_slots(added);
  return added;
}

void DynamicTable::read_absent(int64_t key, ReadMode mode, float* out) const {
  if (mode == ReadMode::kTraining && key != 0) {
    draw_row(key, out);
  } else {
    std::fill_n(out, width(), 0.0F);
  }
}

void DynamicTable::draw_row(int64_t key, float* out) const {
  const RowInit& init = config().init;
  const uint64_t row = random_bits(stream_, key);
  switch (init.kind) {
    case RowInit::Kind::kNormal:
      for (size_t i = 0; i < width(); i += 2) {
        const auto [first, second] = normal_pair(random_bits(row, i));
        out[i] = init.mean + init.std * first;
        if (i + 1 < width()) out[i + 1] = init.mean + init.std * second;
      }
      break;
    case RowInit::Kind::kUniform:
      for (size_t i = 0; i < width(); ++i) {
        out[i] = init.low + (init.high - init.low) * unit_interval(random_bits(row, i));
      }
      break;
    case RowInit::Kind::kConstant:
      std::fill_n(out, width(), static_cast<float>(init.value));
      break;
  }
}

}  // namespace shoal::ps
