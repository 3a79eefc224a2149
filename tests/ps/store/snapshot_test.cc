#include <atomic>
#include <thread>

#include "tests/ps/store/stores.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;

constexpr int64_t kStaticRows = 20'000;
constexpr int64_t kDenseSize = 5000;

std::vector<ParameterConfig> mixed_parameters() {
  const OptimizerConfig adam = make_optimizer("adam");
  ParameterConfig users = dynamic_table(
      3, {{"max_rows", 12'000}, {"evict", "rarest"}, {"admit_after", 2}, {"storage", "bfloat16"}},
      make_optimizer("rowwise_adagrad"));
  users.init = RowInit::normal(0, 1);
  return {users,
          {"items", ParameterKind::kStaticTable, {kStaticRows, 3}, adam},
          {"w", ParameterKind::kDense, {kDenseSize}, adam}};
}

void train(Stores& stores, int steps, int batch = 4200) {
  for (int i = 0; i < steps; ++i) {
    const int64_t step = stores.first().state(0).version;
    Keys keys(batch);
    for (int k = 0; k < batch; ++k)
      keys[k] = static_cast<int64_t>(random_bits(step, k) % kStaticRows);
    const Floats rows(keys.size() * 3, static_cast<float>(step % 5 - 2));
    stores.apply({.gradients = {slice_of(0, keys, rows), slice_of(1, keys, rows),
                                slice_of(2, {}, Floats(kDenseSize, rows[0]))}});
  }
}

TEST(Snapshot, HoldsItsVersionWhileAnotherThreadTrains) {
  Stores stores(1, mixed_parameters(), {.threads = 2});
  for (int round = 0; round < 5; ++round) {
    train(stores, 3);
    const Shards expected = stores.shards();
    Shards streamed;
    std::atomic<int> steps = 0;
    std::atomic<bool> done = false;
    std::jthread reader([&, snapshot = stores.first().pin()]() mutable {
      for (const auto& [place, data] : expected) {
        // Makes sure that steps come between the shards, however the threads are scheduled.
        if (place.second == 100) steps.wait(steps.load());
        streamed[place] = snapshot.take(place.first, place.second);
      }
      done = true;
    });
    while (!done) {
      train(stores, 1);
      ++steps;
      steps.notify_one();
    }
    reader.join();
    EXPECT_TRUE(streamed == expected) << round;
  }
}

TEST(Snapshot, SeveralMayOverlapAndOutliveTheStore) {
  std::vector<std::pair<Snapshot, Shards>> pinned;
  {
    Stores stores(1, mixed_parameters());
    for (int i = 0; i < 3; ++i) {
      train(stores, 5);
      pinned.emplace_back(stores.first().pin(), stores.shards());
    }
    train(stores, 2);
  }
  for (auto& [snapshot, expected] : pinned) {
    Shards taken;
    take_all(snapshot, taken);
    EXPECT_TRUE(taken == expected) << snapshot.version();
  }
  EXPECT_EQ(pinned[1].first.state(2), (ParameterState{10, 10}));
  EXPECT_THAT([&] { pinned[0].first.take(0, 7); }, FailsWith<Error>("taken already"));
}

TEST(Snapshot, IncrementsOnOtherServersResumeBitForBit) {
  Stores source(1, mixed_parameters());
  Stores copy(3, mixed_parameters());
  train(source, 14);
  copy.load(source.first(), source.shards());
  auto baseline = source.first().mark();
  for (int round = 0; round < 3; ++round) {
    train(source, 4, 300);
    Snapshot snapshot = source.first().pin(baseline);
    baseline = source.first().mark();
    const Shards expected = source.shards();
    Stores states(1, mixed_parameters());
    for (int id = 0; id < 3; ++id) states.first().restore(id, snapshot.state(id));
    train(source, 1, 300);

    Shards increment;
    take_all(snapshot, increment);
    size_t rows = 0;
    size_t removed = 0;
    for (const auto& [place, data] : increment) {
      rows += data.keys.size();
      removed += data.removed.size();
    }
    EXPECT_LE(rows, 2 * 5 * 300);
    EXPECT_GT(removed, 0);
    copy.load(states.first(), increment);
    ASSERT_TRUE(copy.shards() == expected) << round;
  }
  train(copy, 1, 300);
  train(copy, 5);
  train(source, 5);
  EXPECT_TRUE(copy.shards() == source.shards());
}

TEST(Snapshot, IsWholeWhereTheChangesAreNotKnown) {
  Stores stores(1, {dynamic_table(1, {{"max_age", 1}}), {"w", ParameterKind::kDense, {1}}});
  Store& store = stores.first();
  const auto baseline = store.mark();
  const int shard = store.layout().placement(1).shard_of(0);
  EXPECT_EQ(store.pin(baseline).take(1, shard), ShardData{.whole = false});
  stores.fill(1, {4});
  EXPECT_THAT(store.pin(baseline).take(1, shard).planes, ElementsAre(Floats{4}));

  EXPECT_FALSE(store.pin(baseline).take(0, 0).whole);
  Keys crowd;
  for (int64_t key = 1; crowd.size() < 2000; ++key) {
    if (hashed_shard(key) == 0) crowd.push_back(key);
  }
  stores.push(0, crowd, Floats(crowd.size()));
  stores.push(0, {}, {});
  EXPECT_TRUE(store.pin(baseline).take(0, 0).whole);
}

TEST(Snapshot, LoadingRefusesAShardThatDoesNotFit) {
  Stores stores(
      2, {dynamic_table(2, {}, make_optimizer("adagrad", {{"initial_accumulator_value", 0.5}}))});
  const int shard = hashed_shard(7);
  Store& store = stores.each()[shard % 2];
  const auto loading = [&](int into, const ShardData& data) {
    return [&store, into, data] { store.load(0, into, data); };
  };
  const ShardData good{.keys = {7}, .planes = {{1, 2}}};
  EXPECT_THAT(loading(shard ^ 1, good), FailsWith("does not hold"));
  EXPECT_THAT(loading(shard ^ 2, good), FailsWith("'users'", "key 7"));
  EXPECT_THAT(loading(shard, {.keys = {7}, .planes = {{1}}}), FailsWith("plane 0"));
  EXPECT_THAT(loading(shard, {.keys = {7, 7}, .planes = {{1, 2, 3, 4}}}), FailsWith("key 7"));
  EXPECT_EQ(store.row_count(0), 0);
  store.load(0, shard, good);
  EXPECT_THAT(stores.read(0, {7}), ElementsAre(1, 2));
  EXPECT_THAT(stores.read(0, {7}, 1), ElementsAre(0.5, 0.5));
}

}  // namespace
}  // namespace shoal::ps
