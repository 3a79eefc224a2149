#include "ps/layout.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

namespace shoal::ps {
namespace {

// `rows` counts the rows of each shard.
void expect_even(const std::array<int64_t, kShardCount>& rows) {
  for (const int servers : {2, 3, 5, 8, 16}) {
    const ShardMap owners = spread_shards(servers);
    std::vector<double> load(servers);
    for (int shard = 0; shard < kShardCount; ++shard) load[owners[shard]] += rows[shard];
    const double mean = std::accumulate(load.begin(), load.end(), 0.0) / servers;
    for (const double share : load) EXPECT_NEAR(share / mean, 1, 0.1) << servers << " servers";
  }
}

void expect_even_dense(const std::vector<int64_t>& sizes) {
  std::vector<ParameterConfig> parameters;
  parameters.reserve(sizes.size());
  for (const int64_t size : sizes) {
    parameters.push_back({.name = fmt::to_string(parameters.size()), .shape = {size}});
  }
  const Layout layout(parameters);
  std::array<int64_t, kShardCount> rows{};
  for (int id = 0; id < layout.size(); ++id) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      rows[shard] += layout.placement(id).rows_before(shard, sizes[id]);
    }
  }
  EXPECT_EQ(std::reduce(rows.begin(), rows.end()), std::reduce(sizes.begin(), sizes.end()));
  expect_even(rows);
}

TEST(Placement, OneHugeTensorSpreadsEvenly) { expect_even_dense({int64_t{1} << 33}); }

TEST(Placement, ManyTinyTensorsSpreadEvenly) {
  std::vector<int64_t> sizes;
  for (int layer = 0; layer < 1000; ++layer) sizes.insert(sizes.end(), {256, 16});
  expect_even_dense(sizes);
}

TEST(Placement, SequentialAndStridedKeysSpreadEvenly) {
  for (const auto kind : {ParameterKind::kStaticTable, ParameterKind::kDynamicTable}) {
    const Placement placement({"t", kind, {int64_t{1} << 40}}, 3, 0);
    for (const int64_t stride : {1, 2, 256, 1000, 65536}) {
      std::array<int64_t, kShardCount> rows{};
      for (int64_t i = 0; i < 50'000; ++i) ++rows[placement.shard_of(i * stride)];
      expect_even(rows);
    }
  }
}

// Worked out from the formulas in docs/formats.md. A change here would misread old checkpoints.
TEST(Placement, IsTheStoredOne) {
  EXPECT_EQ(Placement({"w", ParameterKind::kDense, {1 << 20}}, 9, 5000).shard_of(600'000), 138);
  EXPECT_EQ(Placement({"t", ParameterKind::kStaticTable, {1 << 20}}, 9, 0).shard_of(600'000), 93);
  EXPECT_EQ(Placement({"t", ParameterKind::kDynamicTable, {0}}, 9, 0).shard_of(-7), 243);
}

}  // namespace
}  // namespace shoal::ps
