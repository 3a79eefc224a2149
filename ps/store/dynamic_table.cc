#include "ps/store/dynamic_table.h"

#include "ps/errors.h"

namespace shoal::ps {
namespace {

constexpr size_t kIndexBytesPerKey = 32;
constexpr size_t kSlotsAhead = 16;
// Ages are limited in one shard at every multiple of this version.
constexpr int64_t kVersionsPerSweep = int64_t{1} << 20;

}  // namespace

DynamicTable::DynamicTable(const ParameterConfig& config, const Placement& placement)
    : Table(config, placement),
      rows_(state(), config.table.evict == Eviction::kRarest),
      candidates_(state(), before_images()) {
  if (config.table.max_age > 0) by_age_ = std::make_unique<VictimQueue>(rows_, false);
  if (config.table.evict != Eviction::kNone) {
    by_policy_ = std::make_unique<VictimQueue>(rows_, config.table.evict == Eviction::kRarest);
  }
}

int64_t DynamicTable::stored_bytes() const {
  return static_cast<int64_t>(rows_.records() * format().record_size() * sizeof(float) +
                              rows_.bytes() + candidates_.index().bytes() + removals_.bytes() +
                              (by_age_ ? by_age_->bytes() : 0) +
                              (by_policy_ ? by_policy_->bytes() : 0));
}

int64_t DynamicTable::bytes_for(size_t rows) const {
  rows -= std::min(rows, rows_.free_records());
  return static_cast<int64_t>(rows * (format().record_size() * sizeof(float) + kIndexBytesPerKey));
}

void DynamicTable::locate(std::span<const int64_t> keys, float** records) const {
  rows_.index().find_each(keys, [&](size_t i, const Slot* slot) {
    records[i] = slot != nullptr ? record_in(*slot) : nullptr;
  });
}

void DynamicTable::read_absent(int64_t key, int plane, ReadMode mode, bool before_update,
                               float* out) const {
  if (before_update) {
    const auto found = std::ranges::lower_bound(just_removed_, std::pair(key, size_t{0}));
    if (found != just_removed_.end() && found->first == key) {
      format().read(record(found->second), plane, out);
      return;
    }
  }
  // A key that must wait for admission trains as it will be served.
  if (mode == ReadMode::kTraining && key != padding() &&
      (plane != kValueBuffer || config().table.admit_after == 1)) {
    format().read_new(key, plane, out);
  } else {
    std::fill_n(out, format().width(plane), 0.0F);
  }
}

void DynamicTable::expect_rows(size_t most) {
  if (rows_.records() + most >= UINT32_MAX) {
    throw TableFullError("table '{}' would pass {} rows on one server", config().name, UINT32_MAX);
  }
  reserve_records(rows_.reserve(most));
}

void DynamicTable::reset_queues(int shard) {
  if (by_age_) by_age_->reset(shard);
  if (by_policy_) by_policy_->reset(shard);
}

void DynamicTable::load(int shard, const ShardData& data) {
  std::vector<int64_t> waiting(data.candidates.size());
  std::ranges::transform(data.candidates, waiting.begin(), &Candidate::key);
  for (const std::span<const int64_t> keys :
       {std::span(data.keys), std::span(data.removed), std::span(std::as_const(waiting))}) {
    check_keys_rise(shard, keys);
  }
  check_planes(shard, data, data.keys.size());
  if (!data.histories.empty() && data.histories.size() != data.keys.size()) {
    refuse_shard(shard, "it has not one history for each key");
  }
  expect_rows(data.keys.size());

  KeyIndex& index = rows_.index();
  for (const int64_t key : data.whole ? keys(shard) : data.removed) {
    if (Slot* slot = index.find(key)) rows_.remove(slot);
  }
  index.reserve(shard, data.keys.size());
  const int64_t now = state().version;
  for (size_t i = 0; i < data.keys.size(); ++i) {
    if (i + kSlotsAhead < data.keys.size()) index.prefetch(data.keys[i + kSlotsAhead]);
    KeyHistory history = data.histories.empty() ? KeyHistory{now, 1} : data.histories[i];
    history.version = KeyIndex::storable(history.version, now);
    Slot* slot = index.find(data.keys[i]);
    if (slot != nullptr) rows_.rewrite(*slot, history);
    load_row(data, i,
             record_in(slot != nullptr ? *slot : rows_.add(data.keys[i], rows_.claim(1), history)));
  }
  rows_.settle();
  if (config().table.admit_after > 1) candidates_.load(shard, data.candidates);
  reset_queues(shard);
}

size_t DynamicTable::stage(std::span<const Slice> slices, bool assigns, int threads) {
  findings_.resize(Table::stage(slices, assigns, threads));
  expect_rows(staged_keys());
  return findings_.size();
}

int64_t DynamicTable::most_growth() const {
  size_t added = is_prepared() ? 0 : staged_keys();
  if (is_prepared()) {
    for (const Findings& found : findings_) added += found.admitted.size();
  }
  return bytes_for(added);
}

void DynamicTable::find_rows(size_t part, Part& rows, bool committing) {
  Findings& found = findings_[part];
  const std::span<const int64_t> keys = rows.sum.keys();
  // Coming back to a slot costs about as much as finding it did.
  const bool touches_now = committing && before_images().empty() && !by_policy_;
  found.stored.resize(touches_now ? 0 : keys.size());
  found.admitted.clear();
  found.waiting.clear();
  rows_.index().find_each(keys, [&](size_t i, Slot* slot) {
    if (!touches_now) found.stored[i] = slot;
    if (touches_now && slot != nullptr) rows_.touch(*slot);
    rows.records[i] = slot != nullptr ? record_in(*slot) : nullptr;
    if (slot != nullptr) return;
    rows.is_new[i] = true;
    found.admitted.push_back({static_cast<uint32_t>(i), 1});
  });
  const int64_t needed = config().table.admit_after;
  if (needed == 1 || assigns()) return;
  const std::vector<Arrival> absent = std::exchange(found.admitted, {});
  for (size_t i = 0; i < absent.size(); ++i) {
    if (i + kSlotsAhead < absent.size()) {
      candidates_.index().prefetch(keys[absent[i + kSlotsAhead].index]);
    }
    const Slot* seen = candidates_.index().find(keys[absent[i].index]);
    const Arrival arrival{absent[i].index, seen != nullptr ? seen->value + 1 : 1};
    (arrival.count >= needed ? found.admitted : found.waiting).push_back(arrival);
  }
}

DynamicTable::Census DynamicTable::take_census() {
  if (by_age_) {
    expired_ = by_age_->take(SIZE_MAX, state().version + 1 - config().table.max_age,
                             [this](const Rank& row) { return is_staged(row.key); });
  }
  Census census;
  for (const Findings& found : findings_) {
    census.added += std::ssize(found.admitted);
    census.written += std::ssize(found.stored) - std::ssize(found.waiting);
  }
  census.rows = row_count() + census.added - std::ssize(expired_);
  return census;
}

std::span<const Rank> DynamicTable::offer(size_t count) {
  const int64_t last_expired = by_age_ ? state().version + 1 - config().table.max_age : INT64_MIN;
  evicted_ = by_policy_->take(count, INT64_MAX, [&](const Rank& row) {
    return row.version <= last_expired || is_staged(row.key);
  });
  return evicted_;
}

void DynamicTable::evict_up_to(const Rank& cutoff) {
  const auto first_kept = std::ranges::upper_bound(evicted_, cutoff);
  by_policy_->put_back(std::span(first_kept, evicted_.end()));
  evicted_.erase(first_kept, evicted_.end());
}

void DynamicTable::cancel() {
  if (by_age_) by_age_->put_back(std::exchange(expired_, {}));
  if (by_policy_) by_policy_->put_back(std::exchange(evicted_, {}));
}

void DynamicTable::claim_rows(size_t part, Part& rows) {
  const Findings& found = findings_[part];
  const bool is_pinned = !before_images().empty();
  // By age alone, a row just written ranks above all that a queue has seen.
  VictimQueue* const queue = config().table.evict == Eviction::kRarest ? by_policy_.get() : nullptr;
  // Adding rows moves the slots, so these come first.
  for (size_t i = 0; i < found.stored.size(); ++i) {
    prefetch_rows_ahead<Slot>(found.stored, i, 0, 1);
    if (is_pinned) prefetch_records_ahead(rows, i);
    Slot* slot = found.stored[i];
    if (slot == nullptr) continue;
    if (is_pinned) save_before_image(slot->key, rows_.history(*slot), rows.records[i]);
    rows_.touch(*slot);
    if (queue != nullptr) queue->note(slot->key, rows_.history(*slot));
  }
  add_rows(found.admitted, rows);
  const std::span<const int64_t> keys = rows.sum.keys();
  if (queue != nullptr) {
    for (const auto [i, count] : found.admitted) queue->note(keys[i], {state().version, count});
  }
  if (config().table.admit_after == 1) return;
  for (const auto [i, count] : found.admitted) candidates_.forget(keys[i]);
  for (const auto [i, count] : found.waiting) candidates_.set(keys[i], count);
  const ShardRange shards = shards_of(part);
  for (int shard = shards.begin; shard < shards.end; ++shard) {
    candidates_.trim(shard, rows_.index().size(shard));
  }
}

void DynamicTable::add_rows(std::span<const Arrival> admitted, Part& rows) {
  const std::span<const int64_t> keys = rows.sum.keys();
  const size_t first_ticket = rows_.claim(admitted.size());
  std::vector<float> weights(admitted.empty() ? 0 : format().width());
  for (size_t n = 0; n < admitted.size(); ++n) {
    if (n + kSlotsAhead < admitted.size()) {
      rows_.index().prefetch(keys[admitted[n + kSlotsAhead].index]);
    }
    const auto [i, count] = admitted[n];
    float* added = record_in(rows_.add(keys[i], first_ticket + n, {state().version, count}));
    format().read_new(keys[i], kValueBuffer, weights.data());
    format().write(weights.data(), kValueBuffer, added);
    format().reset_slots(added);
    rows.records[i] = added;
  }
}

void DynamicTable::remove_rows(std::span<const Rank> victims, bool log) {
  for (size_t i = 0; i < victims.size(); ++i) {
    if (i + kSlotsAhead < victims.size()) rows_.index().prefetch(victims[i + kSlotsAhead].key);
    const int64_t key = victims[i].key;
    const int shard = hashed_shard(key);
    Slot* slot = rows_.index().find(key);
    save_before_image(key, rows_.history(*slot), record_in(*slot));
    just_removed_.emplace_back(key, RowDirectory::record_of(*slot));
    rows_.remove(slot);
    if (log) removals_.add(shard, key, state().version, rows_.index().size(shard));
  }
}

void DynamicTable::close() {
  rows_.settle();
  const int64_t now = state().version;
  const std::optional<int64_t> mark = oldest_mark();
  removals_.forget_up_to(mark.value_or(now));
  just_removed_.clear();
  remove_rows(std::exchange(expired_, {}), mark.has_value());
  remove_rows(std::exchange(evicted_, {}), mark.has_value());
  if (by_age_) {
    // Without a limit there was no census to find these.
    remove_rows(
        by_age_->take(SIZE_MAX, now - config().table.max_age, [](const Rank&) { return false; }),
        mark.has_value());
    by_age_->top_up(static_cast<int>(now % kShardCount));
  }
  if (by_policy_) by_policy_->top_up(static_cast<int>(now % kShardCount));
  std::ranges::sort(just_removed_);
  if (now % kVersionsPerSweep == 0) {
    const auto shard = static_cast<int>(now / kVersionsPerSweep % kShardCount);
    rows_.index().limit_ages(shard, now);
    candidates_.index().limit_ages(shard, now);
    reset_queues(shard);
  }
}

}  // namespace shoal::ps
