#include "ps/checkpoint/deal_rows.h"

#include <numeric>

#include "common/error.h"
#include "ps/buffers.h"

namespace shoal::ps {
namespace {

constexpr uint64_t kPassBytes = uint64_t{1} << 30;
constexpr uint64_t kMaxPasses = 16;

// The shards that one pass fills.
using OpenShards = std::map<int, ShardData>;

void deal_plane(const RowSources& rows, int plane, const ParameterConfig& config,
                const Placement& placement, OpenShards& shards) {
  const int64_t width = buffer_width(config, plane);
  const std::optional<int64_t> padding = padding_key(config);
  int64_t done = 0;
  rows.planes[plane]->for_each_chunk([&](int64_t, const Tensor& chunk) {
    const Tensor floats = chunk.cast(DType::kFloat32);
    const RowRange range{done, done + floats.size() / width};
    done = range.end;
    const auto append = [&](ShardData& data, RowRange run) {
      const float* first = floats.values<float>().data() + (run.begin - range.begin) * width;
      data.planes[plane].insert(data.planes[plane].end(), first, first + run.size() * width);
    };
    if (!rows.keys) {
      for (auto& [shard, data] : shards) {
        placement.for_each_run(shard, range, [&](RowRange run) { append(data, run); });
      }
      return;
    }
    std::vector<int64_t> keys(range.size());
    rows.keys->read_rows(range.begin, std::as_writable_bytes(std::span(keys)));
    for (int64_t row = range.begin; row < range.end; ++row) {
      const int64_t key = keys[row - range.begin];
      const auto open = shards.find(placement.shard_of(key));
      if (open == shards.end() || key == padding) continue;
      if (plane == kValueBuffer) open->second.keys.push_back(key);
      append(open->second, {row, row + 1});
    }
  });
}

void sort_by_key(const ParameterConfig& config, ShardData& data) {
  std::vector<size_t> order(data.keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t row) { return data.keys[row]; });
  const auto reorder = [&]<typename T>(std::vector<T>& column, size_t width) {
    std::vector<T> sorted(column.size());
    T* next = sorted.data();
    for (const size_t row : order) next = std::copy_n(&column[row * width], width, next);
    column = std::move(sorted);
  };
  reorder(data.keys, 1);
  for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
    reorder(data.planes[plane], buffer_width(config, plane));
  }
  const auto repeated = std::ranges::adjacent_find(data.keys);
  if (repeated != data.keys.end()) {
    throw InputError("'{}' has two rows for key {}", config.name, *repeated);
  }
}

}  // namespace

void deal_rows(const RowSources& rows, const ParameterConfig& config, const Placement& placement,
               const ShardSet& wanted, const ShardVisitor& visit) {
  uint64_t bytes = 0;
  for (const TensorSourcePtr& plane : rows.planes) bytes += plane->size() * sizeof(float);
  const size_t per_pass = kShardCount / std::min(1 + bytes / kPassBytes, kMaxPasses);
  const int planes = static_cast<int>(rows.planes.size());
  for (int next = 0; next < kShardCount;) {
    OpenShards shards;
    for (; next < kShardCount && shards.size() < per_pass; ++next) {
      if (wanted[next]) shards[next].planes.resize(planes);
    }
    for (int plane = 0; plane < planes && !shards.empty(); ++plane) {
      deal_plane(rows, plane, config, placement, shards);
    }
    for (auto& [shard, data] : shards) {
      if (rows.keys) sort_by_key(config, data);
      visit(shard, data);
    }
  }
}

}  // namespace shoal::ps
