#include "ps/checkpoint/checkpoint.h"

#include <set>

#include "tests/ps/workload.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::FailsWith;

class CheckpointTest : public ::testing::Test {
 protected:
  // Trains `steps` steps on two workers, saves, and returns the values.
  std::vector<Floats> train_and_save(const Workload& workload, int servers, int steps) {
    std::vector<Floats> values;
    SimulatedCluster{.workers = 2, .servers = servers}.run([&](Client& client, int rank) {
      create_or_attach(client, rank, workload.parameters);
      workload.train(client, rank, 0, steps);
      if (rank != 0) return;
      saved_ = client.save(steps, folder_.path(), std::string_view("a\0b", 3));
      values = workload.pull_all(client, steps);
    });
    return values;
  }

  std::set<std::string> entries() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder_.path())) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  const testing::TemporaryFolder folder_;
  const Workload workload_{make_optimizer("adam", {{"amsgrad", true}}), 200};
  Path saved_;
};

TEST_F(CheckpointTest, TrainingContinuesBitForBitOnAnyNumberOfServers) {
  const std::vector<Floats> expected = train_and_save(workload_, 2, 8);
  train_and_save(workload_, 3, 4);
  for (const int servers : {1, 2, 5}) {
    SimulatedCluster{.workers = 2, .servers = servers}.run([&](Client& client, int rank) {
      if (rank == 0) {
        EXPECT_EQ(client.restore(workload_.parameters, saved_), 4);
      } else {
        client.attach(workload_.parameters);
      }
      workload_.train(client, rank, 4, 8);
      EXPECT_TRUE(workload_.pull_all(client, 8) == expected) << servers;
    });
  }
}

// In chunks of an awkward number of rows.
template <typename T>
std::vector<T> stream(const TensorSource& source) {
  const Tensor whole(source.dtype(), source.shape());
  for (int64_t row = 0; row < source.row_count() && whole.size() > 0; row += 3) {
    const int64_t rows = std::min<int64_t>(3, source.row_count() - row);
    source.read_rows(row,
                     whole.bytes().subspan(row * source.row_bytes(), rows * source.row_bytes()));
  }
  return whole.to_vector<T>();
}

TEST_F(CheckpointTest, IsReadWithoutServers) {
  Keys order;
  for (const int servers : {1, 3}) {
    const std::vector<Floats> expected = train_and_save(workload_, servers, 2);
    const Checkpoint checkpoint(saved_);
    EXPECT_EQ(checkpoint.manifest().version, 2);
    EXPECT_EQ(checkpoint.manifest().trainer_state, std::string_view("a\0b", 3));
    EXPECT_EQ(checkpoint.manifest().parameters, workload_.parameters);
    for (const int id : {0, 1, 2, 3, 4, 6}) {
      const TensorSourcePtr source = checkpoint.values(workload_.parameters[id].name);
      EXPECT_EQ(source->shape(), workload_.parameters[id].shape);
      EXPECT_TRUE(stream<float>(*source) == expected[id]) << id;
    }

    const Keys keys = stream<int64_t>(*checkpoint.keys("dynamic"));
    const Floats rows = stream<float>(*checkpoint.values("dynamic"));
    const Keys all_keys = workload_.all_keys(5);
    Floats table(expected[5].size());
    for (size_t i = 0; i < keys.size(); ++i) {
      EXPECT_NE(keys[i], 0);
      const size_t row = std::ranges::find(all_keys, keys[i]) - all_keys.begin();
      std::copy_n(&rows[3 * i], 3, &table.at(3 * row));
    }
    EXPECT_EQ(table, expected[5]);
    if (servers == 1) order = keys;
    EXPECT_EQ(keys, order);
    EXPECT_THAT([&] { checkpoint.values("nope"); }, FailsWith("'nope'"));
  }
  EXPECT_THAT(entries(), ElementsAre("step-2"));
}

TEST_F(CheckpointTest, HoldsTensorsOfManyChunksAndRounds) {
  const std::vector<ParameterConfig> parameters = {
      {"small", ParameterKind::kDense, {77}},
      {"large", ParameterKind::kDense, {2500, 1001}},
      {"table", ParameterKind::kStaticTable, {900'001, 5}}};
  SimulatedCluster{.servers = 3}.run([&](Client& client, int rank) {
    create_or_attach(client, rank, parameters);
    saved_ = client.save(0, folder_.path(), "");
  });
  for (const ParameterConfig& config : parameters) {
    int64_t element = 0;
    int64_t wrong = 0;
    Checkpoint(saved_).values(config.name)->for_each_chunk([&](int64_t, const Tensor& chunk) {
      for (const float value : chunk.values<float>()) wrong += value != initial_value(element++);
    });
    EXPECT_EQ(element, element_count(config.shape));
    EXPECT_EQ(wrong, 0) << config.name;
  }
}

TEST_F(CheckpointTest, ADamagedFileIsRefusedByName) {
  train_and_save(workload_, 2, 1);
  const auto opening = [&] { const Checkpoint checkpoint(saved_); };
  for (const char* name : {"manifest.bin", "server-0.bin", "server-1.bin"}) {
    const std::string content = read_file(saved_ / name);
    std::string newer = content;
    newer[8] = 3;
    for (const std::string& damaged : {content.substr(0, 5), content.substr(0, content.size() - 1),
                                       content + "12345678", newer}) {
      File::create(saved_ / name).write(damaged);
      EXPECT_THAT(opening, FailsWith(name));
    }
    fs::remove(saved_ / name);
    EXPECT_THAT(opening, FailsWith(name, "No such file"));
    File::create(saved_ / name).write(content);
  }
}

TEST_F(CheckpointTest, OtherParametersAreRefused) {
  train_and_save(workload_, 1, 1);
  SimulatedCluster{}.run([&](Client& client, int) {
    std::vector<ParameterConfig> other = workload_.parameters;
    const auto restoring = [&] { client.restore(other, saved_); };
    other.pop_back();
    EXPECT_THAT(restoring, FailsWith("'bias'", "nothing"));
    other[2].shape[1] = 20;
    EXPECT_THAT(restoring, FailsWith("'static'", "[600, 19]", "[600, 20]"));
    other[1].optimizer = make_optimizer("adagrad");
    EXPECT_THAT(restoring, FailsWith("'matrix'", "exp_avg", "sum"));
  });
}

TEST_F(CheckpointTest, AFullDiskLeavesTheEarlierCheckpointAndNothingElse) {
  bool full = false;
  SimulatedCluster cluster{.servers = 3};
  cluster.before_save = [&](const SaveOrder& order) {
    if (full && order.file.ends_with("server-1.bin")) fs::create_symlink("/dev/full", order.file);
  };
  cluster.run([&](Client& client, int rank) {
    create_or_attach(client, rank, workload_.parameters);
    saved_ = client.save(0, folder_.path(), "");
    workload_.train(client, rank, 0, 1);
    full = true;
    EXPECT_THAT([&] { client.save(1, folder_.path(), ""); },
                FailsWith<IoError>("server-1.bin", "No space left"));
    EXPECT_THAT(entries(), ElementsAre("step-0"));
    EXPECT_EQ(Checkpoint(saved_).manifest().version, 0);
    full = false;
    EXPECT_EQ(client.save(1, folder_.path(), ""), folder_ / "step-1");
  });
}

TEST_F(CheckpointTest, AnOverflowedUpdateIsNeverSaved) {
  for (const OptimizerConfig& optimizer :
       {make_optimizer("sgd", {{"lr", 1e30}}), make_optimizer("adagrad")}) {
    SimulatedCluster{.servers = 2}.run([&](Client& client, int rank) {
      create_or_attach(client, rank, {{"t", ParameterKind::kStaticTable, {10}, optimizer}});
      const Keys keys = {3};
      const Floats huge = {1e30F};
      const Gradient gradient{0, keys, huge};
      client.push(0, {&gradient, 1}, {});
      EXPECT_THAT([&] { client.save(1, folder_.path(), ""); },
                  FailsWith<Error>("'t'", "non-finite"));
    });
    EXPECT_THAT(entries(), ElementsAre());
  }
}

TEST_F(CheckpointTest, WhatAKilledSaveLeftIsIgnoredAndCleaned) {
  EXPECT_EQ(latest_checkpoint(folder_ / "absent"), std::nullopt);
  for (const char* name : {".partial-99", "step-9", "step-10", "step-50.copy"}) {
    make_directories(folder_ / name);
  }
  folder_.write(".partial-99/server-0.bin", "half");
  EXPECT_EQ(latest_checkpoint(folder_.path()), folder_ / "step-10");
  train_and_save(workload_, 1, 1);
  EXPECT_THAT(entries(), ElementsAre("step-1", "step-10", "step-50.copy", "step-9"));
}

}  // namespace
}  // namespace shoal::ps
