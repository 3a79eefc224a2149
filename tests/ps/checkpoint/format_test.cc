// The files alone, written from plain maps that also say what must be read back.

#include <random>

#include "ps/buffers.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/server_file.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;
using testing::FailsWith;
using Floats = std::vector<float>;

struct Row {
  std::vector<Floats> planes;
  KeyHistory history;
  int64_t candidate_until = 0;  // A key whose row is gone is a candidate in this version alone.
  bool removed = false;
};

class CheckpointFormat : public ::testing::Test {
 protected:
  static constexpr int kServers = 3;

  CheckpointFormat() {
    const OptimizerConfig adam = make_optimizer("adam");
    const OptimizerConfig by_row = make_optimizer("rowwise_adagrad");
    layout_.add({.name = "dense", .shape = {3, 4099}, .optimizer = adam, .lod = {{0, 1, 3}}});
    layout_.add({.name = "static",
                 .kind = ParameterKind::kStaticTable,
                 .shape = {900, 5},
                 .optimizer = by_row,
                 .table = {.storage = RowStorage::kBfloat16}});
    layout_.add({.name = "dynamic",
                 .kind = ParameterKind::kDynamicTable,
                 .shape = {0, 3},
                 .optimizer = adam,
                 .table = {.storage = RowStorage::kFloat16}});
    for (int id = 0; id < 2; ++id) {
      for (int64_t key = 0; key < layout_.placement(id).rows(); ++key) write_row(id, key);
    }
  }

  // Small whole numbers are exact in 16 bits.
  void write_row(int id, int64_t key) {
    Row& row = rows_[id][key] = {.history = {version_, static_cast<int64_t>(random_() % 9)}};
    for (int plane = 0; plane < plane_count(layout_.config(id)); ++plane) {
      for (float& value : row.planes.emplace_back(buffer_width(layout_.config(id), plane))) {
        value = static_cast<float>(random_() % 200) - 100;
      }
    }
  }

  void change() {
    ++version_;
    for (int i = 0; i < 300; ++i) {
      if (i < 3) write_row(0, random_() % layout_.placement(0).rows());
      write_row(1, random_() % 900);
      write_row(2, 1 + random_() % 800);
      rows_[2][1 + random_() % 800] = {
          .history = {version_, 1}, .candidate_until = version_, .removed = true};
    }
  }

  ShardData expected(int id, const Placement& placement, int shard, bool whole = true) const {
    const ParameterConfig& config = layout_.config(id);
    const bool is_dynamic = config.kind == ParameterKind::kDynamicTable;
    ShardData data{.whole = whole || !config.is_table()};
    data.planes.resize(plane_count(config));
    for (const auto& [key, row] : rows_[id]) {
      if (placement.shard_of(key) != shard) continue;
      if (row.removed && row.candidate_until == version_)
        data.candidates.push_back({key, row.history});
      if (!data.whole && row.history.version != version_) continue;
      if (row.removed) {
        if (!data.whole) data.removed.push_back(key);
        continue;
      }
      if (is_dynamic || !data.whole) data.keys.push_back(key);
      if (is_dynamic) data.histories.push_back(row.history);
      for (size_t plane = 0; plane < row.planes.size(); ++plane) {
        std::ranges::copy(row.planes[plane], std::back_inserter(data.planes[plane]));
      }
    }
    return data;
  }

  Contents contents() const { return {version_, layout_.parameters(), {{1, 2}, {3, 4}, {5, 6}}}; }

  void write_file(const SaveOrder& order, int server) const {
    write_server_file(order.file, contents(), order.base, [&](int id, const ShardVisitor& write) {
      for (int shard = server; shard < kShardCount; shard += kServers) {
        // A store may fall back to whole shards.
        write(shard, expected(id, layout_.placement(id), shard, order.base == 0 || shard % 7 == 0));
      }
    });
  }

  Path change_and_save(int64_t increments) {
    change();
    PendingCheckpoint pending(folder_.path(), kServers, increments);
    for (int server = 0; server < kServers; ++server) write_file(pending.order(server), server);
    return pending.commit(version_, "state");
  }

  void expect_shards(const Checkpoint& saved, int id, const Placement& placement) const {
    int count = 0;
    saved.read_shards(layout_.config(id).name, placement, ShardSet().set(), true,
                      [&](int shard, const ShardData& data) {
                        EXPECT_TRUE(data == expected(id, placement, shard)) << id << " " << shard;
                        ++count;
                      });
    EXPECT_EQ(count, kShardCount);
  }

  void expect_current(const Path& path) const {
    const Checkpoint saved(path);
    EXPECT_TRUE(static_cast<const Contents&>(saved.manifest()) == contents());
    for (int id = 0; id < layout_.size(); ++id) {
      expect_shards(saved, id, layout_.placement(id));
      const std::string& name = layout_.config(id).name;
      std::vector<int64_t> keys;
      for (const auto& [key, row] : rows_[id]) {
        if (!row.removed) keys.push_back(key);
      }
      if (name == "dynamic") {
        const std::vector<int64_t> listed = saved.keys(name)->load().to_vector<int64_t>();
        ASSERT_TRUE(std::ranges::is_permutation(listed, keys));
        keys = listed;
      }
      Floats values;
      for (const int64_t key : keys) {
        std::ranges::copy(rows_[id].at(key).planes[0], std::back_inserter(values));
      }
      EXPECT_TRUE(read_in_pieces(*saved.values(name)) == values) << name;
    }
  }

  static Floats read_in_pieces(const TensorSource& source) {
    const Tensor whole(source.dtype(), source.shape());
    const int64_t piece = source.row_count() / 7 + 1;
    for (int64_t row = 0; row < source.row_count(); row += piece) {
      source.read_rows(row, whole.rows(row, std::min(row + piece, source.row_count())).bytes());
    }
    return whole.to_vector<float>();
  }

  const testing::TemporaryFolder folder_;
  Layout layout_;
  std::array<std::map<int64_t, Row>, 3> rows_;
  int64_t version_ = 0;
  std::mt19937_64 random_{1};
};

TEST_F(CheckpointFormat, IncrementsAddUpAfterTheirBasesAreRemoved) {
  for (const int increments : {0, 1, 2, 3, 0, 1}) {
    const Path saved = change_and_save(3);
    keep_latest_checkpoints(folder_.path(), 1);
    EXPECT_EQ(read_manifest(saved).increments, increments);
    EXPECT_EQ(std::ssize(read_manifest(saved).files), kServers * (increments + 1));
    expect_current(saved);
  }
}

TEST_F(CheckpointFormat, ShardsAreCutAgainForAnotherPlace) {
  change_and_save(1);
  const Checkpoint saved(change_and_save(1));
  for (int id = 0; id < layout_.size(); ++id) {
    expect_shards(saved, id, Placement(layout_.config(id), id + 5, 777));
  }
}

TEST_F(CheckpointFormat, ABaseThatHasLostAFileIsNotBuiltOn) {
  fs::remove(change_and_save(3) / "server-1.bin");
  const Path saved = change_and_save(3);
  EXPECT_EQ(read_manifest(saved).increments, 0);
  expect_current(saved);
}

TEST_F(CheckpointFormat, NoFlippedBitIsReadAsData) {
  const Path saved = change_and_save(0);
  for (const char* name : {"manifest.bin", "server-1.bin"}) {
    const std::string content = read_file(saved / name);
    const size_t size = content.size();
    for (size_t at = 0; at < size;
         at += at < 24 || at + 24 > size ? 1 : std::min(size / 40, size - 23 - at)) {
      std::string damaged = content;
      damaged[at] ^= 1 << at % 8;
      File::create(saved / name).write(damaged);
      EXPECT_THAT([&] { Checkpoint(saved).verify(); }, FailsWith(name)) << at;
    }
    File::create(saved / name).write(content);
  }
}

TEST_F(CheckpointFormat, AFileOfAnotherCheckpointIsRefused) {
  const Path first = change_and_save(0);
  const Path second = change_and_save(0);
  fs::rename(first / "server-2.bin", second / "server-2.bin");
  EXPECT_THAT([&] { Checkpoint{second}; }, FailsWith("server-2.bin"));
}

TEST_F(CheckpointFormat, TwoSavesInOneFolderLeaveEachOtherAlone) {
  PendingCheckpoint slow(folder_.path(), kServers);
  change_and_save(0);
  for (int server = 0; server < kServers; ++server) write_file(slow.order(server), server);
  expect_current(slow.commit(version_, ""));
}

TEST_F(CheckpointFormat, ServersThatWroteDifferentVersionsMakeNoCheckpoint) {
  {
    PendingCheckpoint pending(folder_.path(), kServers);
    for (int server = 0; server < kServers; ++server) {
      write_file(pending.order(server), server);
      change();
    }
    EXPECT_THAT([&] { pending.commit(1, ""); }, FailsWith<Error>("different versions"));
  }
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

}  // namespace
}  // namespace shoal::ps
