// A real store that is saved on another thread while it trains.

#include <cmath>
#include <future>
#include <numeric>

#include "ps/server/shard_files.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

class LiveSave : public ::testing::Test {
 protected:
  static constexpr int64_t kNewKeys = 200;  // In each step.
  static constexpr int64_t kPushes = 3;     // Of each key, in consecutive steps.
  static constexpr int64_t kMaxAge = 10;

  LiveSave() {
    store_.add({.name = "table",
                .kind = ParameterKind::kDynamicTable,
                .shape = {0, 1},
                .optimizer = make_optimizer("adam"),
                .table = {.max_age = kMaxAge}});
  }

  void step() {
    const int64_t step = store_.version() + 1;
    std::vector<int64_t> keys(kNewKeys * std::min(step, kPushes));
    std::iota(keys.rbegin(), keys.rend(), 0);
    for (int64_t& key : keys) key = step * kNewKeys - key;
    const std::vector<float> ones(keys.size(), 1);
    store_.apply({.gradients = {{{0, net::Frame::copy_of(std::span<const int64_t>(keys))},
                                 net::Frame::copy_of(std::span(ones))}}});
  }

  Path save_while_training(int64_t increments) {
    const int64_t version = store_.version();
    PendingCheckpoint pending(folder_.path(), 1, increments);
    const std::function<void()> write = saver_.pin(store_, pending.order(0));
    step();
    std::future<void> written = std::async(std::launch::async, write);
    for (int i = 0; i < 5; ++i) step();
    written.get();
    return pending.commit(version, "");
  }

  // With gradients of 1, Adam's moments tell how often a key was pushed.
  static void expect_one_version(const Path& path, int64_t version) {
    const Checkpoint saved(path);
    EXPECT_EQ(saved.manifest().states[0], (ParameterState{version, version}));
    const Layout layout(saved.manifest().parameters);
    int64_t rows = 0;
    saved.read_shards("table", layout.placement(0), ShardSet().set(), true,
                      [&](int, const ShardData& data) {
                        rows += std::ssize(data.keys);
                        for (size_t i = 0; i < data.keys.size(); ++i) {
                          const int64_t born = (data.keys[i] - 1) / kNewKeys + 1;
                          const int64_t pushes = std::min(version - born + 1, kPushes);
                          ASSERT_EQ(data.histories.at(i).version, born + pushes - 1);
                          ASSERT_NEAR(data.planes[1][i], 1 - std::pow(0.9, pushes), 1e-6);
                          ASSERT_NEAR(data.planes[2][i], 1 - std::pow(0.999, pushes), 1e-6);
                        }
                      });
    EXPECT_EQ(rows, kNewKeys * std::min(version, kMaxAge + kPushes - 1));
  }

  const testing::TemporaryFolder folder_;
  Store store_{spread_shards(1), 0, {}};
  ShardSaver saver_;
};

TEST_F(LiveSave, EveryCopyIsOneVersionAndEveryKeyHasItsSlots) {
  for (const int increments : {0, 1, 2, 3, 0, 1}) {
    const int64_t version = store_.version();
    const Path saved = save_while_training(3);
    EXPECT_EQ(read_manifest(saved).increments, increments);
    expect_one_version(saved, version);
  }
}

TEST_F(LiveSave, ASaveThatWasGivenUpIsNotBuiltOn) {
  save_while_training(3);
  {
    const PendingCheckpoint abandoned(folder_.path(), 1, 3);
    saver_.pin(store_, abandoned.order(0))();
  }
  step();
  const int64_t version = store_.version();
  const Path saved = save_while_training(3);
  EXPECT_EQ(read_manifest(saved).increments, 0);
  expect_one_version(saved, version);
}

}  // namespace
}  // namespace shoal::ps
