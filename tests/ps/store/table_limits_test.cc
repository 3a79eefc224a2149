#include <optional>
#include <set>

#include "ps/errors.h"
#include "ps/store/available_memory.h"
#include "tests/ps/store/stores.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;

Keys key_range(int64_t first, int64_t count) {
  Keys keys(count);
  for (int64_t& key : keys) key = first++;
  return keys;
}

void push_ones(Stores& stores, const Keys& keys) {
  stores.push(0, keys, Floats(keys.size() * stores.first().layout().placement(0).width(), 1));
}

// The documented rules, in the plainest way, for a table that each push lowers by 1.
class PlainTable {
 public:
  explicit PlainTable(const TableOptions& options) : options_(options) {}

  void push(const Keys& keys) {
    ++step_;
    std::map<int64_t, float> sums;
    for (const int64_t key : keys) ++sums[key];
    for (const auto& [key, sum] : sums) {
      if (!rows_.contains(key)) {
        if (++seen_[key] < options_.admit_after) continue;
        rows_[key].pushes = std::exchange(seen_[key], 0) - 1;
      }
      rows_[key] = {rows_[key].value - sum, step_, rows_[key].pushes + 1};
    }
    std::erase_if(rows_, [&](const auto& row) {
      return options_.max_age > 0 && step_ - row.second.step >= options_.max_age;
    });
    std::set<std::array<int64_t, 3>> order;
    for (const auto& [key, row] : rows_) {
      const int64_t pushes = options_.evict == Eviction::kRarest ? row.pushes : 0;
      if (row.step < step_) order.insert({pushes, row.step, key});
    }
    while (options_.max_rows > 0 && std::ssize(rows_) > options_.max_rows) {
      rows_.erase(order.extract(order.begin()).value()[2]);
    }
  }

  std::pair<Keys, Floats> content() const {
    std::pair<Keys, Floats> all;
    for (const auto& [key, row] : rows_) {
      all.first.push_back(key);
      all.second.push_back(row.value);
    }
    return all;
  }

 private:
  struct Row {
    float value = 0;
    int64_t step = 0;
    int64_t pushes = 0;
  };

  TableOptions options_;
  int64_t step_ = 0;
  std::map<int64_t, Row> rows_;
  std::map<int64_t, int64_t> seen_;
};

// Moves to another number of servers and threads twice, and passes version 2^32.
void compare_with_plain_table(const NamedTableOptions& options, int batch) {
  const ParameterConfig config = dynamic_table(1, options);
  PlainTable plain(config.table);
  auto stores = std::make_unique<Stores>(1, std::vector{config});
  stores->first().restore(0, {(int64_t{1} << 32) - 25, 0});
  for (int step = 0; step < 60; ++step) {
    if (step % 20 == 19) {
      auto next =
          std::make_unique<Stores>(step == 19 ? 3 : 1, std::vector{config}, StoreOptions{2});
      next->load(stores->first(), stores->shards());
      stores = std::move(next);
    }
    Keys keys(batch);
    for (int i = 0; i < batch; ++i) {
      const double draw = unit_interval(random_bits(step, i));
      keys[i] = 1 + static_cast<int64_t>(draw * draw * batch * 12);
    }
    const auto [old_keys, old_values] = plain.content();
    plain.push(keys);
    push_ones(*stores, keys);
    const auto [new_keys, new_values] = plain.content();
    ASSERT_EQ(stores->keys(0), new_keys) << step;
    ASSERT_EQ(stores->read(0, new_keys), new_values) << step;
    ASSERT_EQ(stores->read(0, old_keys, kValueBuffer, ReadMode::kReadOnly, true), old_values);
  }
}

TEST(TableLimits, AdmissionAndEvictionFollowTheRulesWhateverTheServers) {
  for (const int batch : {6, 4200}) {
    const int64_t rows = int64_t{3} * batch;
    for (const NamedTableOptions& options : std::vector<NamedTableOptions>{
             {{"admit_after", 3}, {"max_age", 4}},
             {{"max_rows", rows}, {"evict", "oldest"}},
             {{"max_rows", rows}, {"evict", "rarest"}},
             {{"max_rows", rows}, {"evict", "rarest"}, {"max_age", 9}, {"admit_after", 2}}}) {
      SCOPED_TRACE(::testing::PrintToString(options) + " batch " + std::to_string(batch));
      compare_with_plain_table(options, batch);
    }
  }
}

TEST(TableLimits, AFullTableRefusesTheWholeStep) {
  Stores stores(
      3, {dynamic_table(1, {{"max_rows", 3}, {"max_age", 3}}), {"w", ParameterKind::kDense, {1}}});
  push_ones(stores, {1, 2, 3});
  const Shards before = stores.shards();
  EXPECT_THAT(
      [&] { stores.apply({.gradients = {slice_of(1, {}, {1}), slice_of(0, {1, 4}, {1, 1})}}); },
      FailsWith<TableFullError>("'users'", "max_rows allows 3"));
  EXPECT_TRUE(stores.shards() == before);
  push_ones(stores, {1, 2});
  push_ones(stores, {1, 2});
  // Key 3 is about to expire, which makes room for one.
  EXPECT_THAT([&] { push_ones(stores, {4, 5}); }, FailsWith<TableFullError>("2 new rows"));
  push_ones(stores, {4});
  EXPECT_THAT(stores.keys(0), ElementsAre(1, 2, 4));
}

TEST(TableLimits, AStepLargerThanAnEvictingTableIsRefused) {
  Stores stores(2, {dynamic_table(1, {{"max_rows", 2}, {"evict", "oldest"}})});
  EXPECT_THAT([&] { push_ones(stores, {1, 2, 3}); }, FailsWith<TableFullError>("writes 3 rows"));
}

TEST(TableLimits, AKeyReadsAsZerosUntilItIsAdmittedOrSet) {
  ParameterConfig config = dynamic_table(1, {{"admit_after", 2}});
  config.init = RowInit::constant(10);
  Stores stores(1, {config});
  push_ones(stores, {1, 1, 2});
  EXPECT_THAT(stores.read(0, {1}, kValueBuffer, ReadMode::kTraining), ElementsAre(0));
  push_ones(stores, {1});
  stores.apply({.assignments = {slice_of(0, {3}, {5})}});
  EXPECT_THAT(stores.read(0, {1, 2, 3}), ElementsAre(9, 0, 5));
}

TEST(TableLimits, CandidatesTakeBoundedMemoryAndTheRecentOnesStay) {
  Stores stores(1, {dynamic_table(1, {{"admit_after", 2}})});
  constexpr int64_t kBatch = 50'000;
  for (int64_t step = 0; step < 50; ++step) push_ones(stores, key_range(1 + step * kBatch, kBatch));
  EXPECT_LT(stores.first().bytes(0), 40 << 20);
  push_ones(stores, {1, 49 * kBatch});
  EXPECT_THAT(stores.keys(0), ElementsAre(49 * kBatch));
}

TEST(TableLimits, ARowCostsAtMostFortyBytesMoreThanItsPayloadAtEverySize) {
  const ParameterConfig config = dynamic_table(2, {{"max_bytes", 48'000'000}, {"evict", "rarest"}});
  Stores stores(1, {config});
  for (int64_t step = 0; step < 550; ++step) {
    push_ones(stores, key_range(1 + step * 2000, 2000));
    constexpr int64_t kBuffersOfAStep = 300'000;
    ASSERT_LE(stores.first().bytes(0), stores.first().row_count(0) * (8 + 40) + kBuffersOfAStep);
  }
  EXPECT_EQ(stores.first().row_count(0), 1'000'000);
}

TEST(MemoryLimit, RefusesNewRowsAndParametersButNotStoredRows) {
  // A tenth is kept in reserve, which leaves a million bytes.
  Stores stores(1, {dynamic_table(250)}, {.available_memory = [] { return 1'111'111; }});
  int64_t next = 1;
  const auto growing = [&] {
    for (; next < 2000; next += 10) push_ones(stores, key_range(next, 10));
  };
  EXPECT_THAT(growing, FailsWith<TableFullError>("out of memory", "'users'"));
  EXPECT_EQ(stores.first().row_count(0), next - 1);
  EXPECT_GT(next, 900);
  EXPECT_LE(stores.first().bytes(), 1'000'000);
  EXPECT_THAT([&] { stores.first().add({"w", ParameterKind::kDense, {1 << 20}}); },
              FailsWith<TableFullError>("'w'"));
  EXPECT_EQ(stores.first().layout().size(), 1);

  // Nor does a snapshot stand in a step's way.
  Snapshot snapshot = stores.first().pin();
  push_ones(stores, key_range(1, 100));
  EXPECT_THAT([&] { snapshot.take(0, 0); }, FailsWith<Error>("given up", "'users'"));
}

TEST(MemoryLimit, NoticesMemoryThatOthersHaveTaken) {
  int64_t available = 10'000'000;
  Stores stores(1, {dynamic_table(250)}, {.available_memory = [&] { return available; }});
  push_ones(stores, key_range(1, 1000));
  available = 1'500'000;
  EXPECT_THAT([&] { push_ones(stores, key_range(2000, 1000)); }, FailsWith<TableFullError>("room"));
}

TEST(MemoryLimit, AvailableMemoryIsTheLeastOfTheHostAndEachCgroup) {
  const testing::TemporaryFolder root;
  const auto write = [&](const Path& path, const char* text) {
    make_directories((root.path() / path).parent_path());
    write_file_atomically(root.path() / path, text);
  };
  write("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:    100 kB\n");
  EXPECT_EQ(available_memory(root.path()), 102400);
  write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "9000\n");
  write("sys/fs/cgroup/job/memory.current", "8000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 5\ninactive_file 300\nactive_file 20\n");
  EXPECT_EQ(available_memory(root.path()), 1320);
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "700\n");
  write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "200\n");
  EXPECT_EQ(available_memory(root.path()), 500);
}

}  // namespace
}  // namespace shoal::ps
