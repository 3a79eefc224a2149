#include "common/error.h"
#include "ps/store/table.h"

namespace shoal::ps {

// Reads a shard while updates go on. It lists the rows, copies their records a few at a time, and
// then puts back the before-images of those that were written or removed in the meantime.
class Table::Pinned final : public PinnedParameter {
 public:
  // The caller is inside the gate.
  Pinned(std::shared_ptr<Table> table, std::shared_ptr<Gate> gate, Mark since)
      : table_(std::move(table)),
        gate_(std::move(gate)),
        since_(std::move(since)),
        pin_(table_->before_images_.add(table_->state().version)) {}

  ~Pinned() override {
    const auto inside = gate_->enter();
    table_->before_images_.remove(pin_);
  }

  ShardData take(int shard) override {
    ShardData data;
    const std::vector<ListedRow> rows = list(shard, data);
    const RowFormat& format = table_->format_;
    data.planes.resize(format.planes());
    for (int plane = 0; plane < format.planes(); ++plane) {
      data.planes[plane].resize(rows.size() * format.width(plane));
    }
    copy_records(rows, data);
    restore_before_images(shard, rows, data);
    describe(rows, data);
    return data;
  }

 private:
  void require_images(int shard) const {
    const std::string& name = table_->config().name;
    if (pin_.given_up) {
      throw Error("the snapshot was given up: there was no memory for the old rows of '{}'", name);
    }
    if (pin_.shards[shard].taken) throw Error("shard {} of '{}' was taken already", shard, name);
  }

  // The rows to copy, by rising key. Also sets what `data` says besides rows.
  std::vector<ListedRow> list(int shard, ShardData& data) const {
    auto inside = gate_->enter();
    const BeforeImages::Shard& images = pin_.shards[shard];
    require_images(shard);
    auto [rows, candidates] = table_->list(shard);
    // An image's record number is no use in the table, but it is within it.
    rows.insert(rows.end(), images.rows.begin(), images.rows.end());
    candidates.insert(candidates.end(), images.candidates.begin(), images.candidates.end());
    auto removed = since_ ? table_->removed_keys(shard, *since_, pin_.version) : std::nullopt;
    inside.unlock();

    data.whole = !removed;
    std::erase_if(rows, [&](const ListedRow& row) {
      return row.history.version > pin_.version || (!data.whole && row.history.version <= *since_);
    });
    if (!std::ranges::is_sorted(rows, {}, &ListedRow::key)) {
      std::ranges::sort(rows, {}, &ListedRow::key);
    }
    std::erase_if(candidates, [&](const auto& it) { return it.history.version > pin_.version; });
    std::ranges::sort(candidates, {}, &Candidate::key);
    data.candidates = std::move(candidates);
    if (removed) {
      std::erase_if(*removed, [&](int64_t key) {
        return std::ranges::binary_search(rows, key, {}, &ListedRow::key);
      });
      std::ranges::sort(*removed);
      std::ranges::unique_copy(*removed, std::back_inserter(data.removed));
    }
    return std::move(rows);
  }

  void copy_record(const float* record, size_t row, ShardData& data) const {
    const RowFormat& format = table_->format_;
    for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
      format.read(record, plane, &data.planes[plane][row * format.width(plane)]);
    }
  }

  void copy_records(std::span<const ListedRow> rows, ShardData& data) const {
    constexpr size_t kFloatsPerVisit = size_t{64} << 10;
    constexpr size_t kRecordsAhead = 16;
    const size_t size = table_->record_size_;
    const size_t batch = 1 + kFloatsPerVisit / std::max<size_t>(size, 16);
    for (size_t first = 0; first < rows.size(); first += batch) {
      const auto inside = gate_->enter();
      for (size_t i = first; i < std::min(first + batch, rows.size()); ++i) {
        if (i + kRecordsAhead < rows.size()) {
          const float* ahead = table_->record(rows[i + kRecordsAhead].record);
          __builtin_prefetch(ahead);
          __builtin_prefetch(ahead + size - 1);
        }
        copy_record(table_->record(rows[i].record), i, data);
      }
    }
  }

  void restore_before_images(int shard, std::span<const ListedRow> rows, ShardData& data) {
    auto inside = gate_->enter();
    require_images(shard);
    const BeforeImages::Shard images = std::exchange(pin_.shards[shard], {.taken = true});
    inside.unlock();
    for (const ListedRow& image : images.rows) {
      const auto row = std::ranges::lower_bound(rows, image.key, {}, &ListedRow::key);
      if (row == rows.end() || row->key != image.key) continue;
      copy_record(&images.records[image.record * table_->record_size_], row - rows.begin(), data);
    }
  }

  void describe(std::span<const ListedRow> rows, ShardData& data) const {
    const bool is_dynamic = table_->config().kind == ParameterKind::kDynamicTable;
    if (is_dynamic || !data.whole) {
      data.keys.resize(rows.size());
      std::ranges::transform(rows, data.keys.begin(), &ListedRow::key);
    }
    if (is_dynamic) {
      data.histories.resize(rows.size());
      std::ranges::transform(rows, data.histories.begin(), &ListedRow::history);
    }
  }

  std::shared_ptr<Table> table_;
  std::shared_ptr<Gate> gate_;
  Mark since_;
  BeforeImages::Pin& pin_;
};

std::unique_ptr<PinnedParameter> Table::pin(std::shared_ptr<Gate> gate, Mark since) {
  const auto inside = gate->enter();
  return std::make_unique<Pinned>(std::static_pointer_cast<Table>(shared_from_this()),
                                  std::move(gate), std::move(since));
}

}  // namespace shoal::ps
