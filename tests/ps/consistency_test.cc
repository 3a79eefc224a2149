#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "ps/checkpoint/checkpoint.h"
#include "tests/ps/cluster.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using namespace std::chrono_literals;
using enum ParameterKind;
using Node = SimulatedCluster::Node;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::Ge;

constexpr int kWorkers = 3;
// Long enough to lie on three servers.
constexpr int64_t kSize = int64_t{kWorkers} * 1100;

// Element i of the parameter counts the applied pushes of worker i % kWorkers.
ParameterConfig counters() { return {"counters", kDense, {kSize}, subtract()}; }

Floats one_push_of(int rank) {
  Floats gradient(kSize);
  for (size_t i = rank; i < gradient.size(); i += kWorkers) gradient[i] = -1;
  return gradient;
}

Floats counts_in(const Floats& values) {
  EXPECT_TRUE(std::equal(values.begin() + kWorkers, values.end(), values.begin())) << "mixed";
  return {values.begin(), values.begin() + kWorkers};
}

// A job's worker and a group's, behind the two calls that they share.
struct Stepper {
  std::function<Floats(int64_t step)> pull;
  std::function<void(int64_t step, const Floats&)> push;
};

void run_steppers(const SimulatedCluster& cluster, bool as_job,
                  const std::function<void(Node&, const Stepper&)>& program) {
  if (as_job) {
    return cluster.run_nodes(0, [&](Node& node) {
      Client client(node.options, std::move(node.channel));
      client.attach({counters()});
      const std::array initial = {in_memory(Tensor::zeros(DType::kFloat32, {kSize}))};
      if (node.index == 0) client.create({counters()}, initial);
      program(node, {[&](int64_t step) { return pull_values(client, step, 0, {}, kSize); },
                     [&](int64_t step, const Floats& values) {
                       client.push(step, std::array{Gradient{0, {}, values}}, {.rows = 1});
                     }});
      client.leave();
    });
  }
  cluster.run_standing([&](Node& node) {
    StandingClient client = node.connect(Group{kWorkers});
    client.create(counters(), Floats(kSize));
    program(node, {[&](int64_t) { return pull_buffer(client, 0, {}, kSize); },
                   [&](int64_t, const Floats& values) { push_one(client, 0, {}, values); }});
    client.leave();
  });
}

// Returns the most steps by which a read lacked another worker's pushes.
int64_t largest_lag(int64_t staleness, uint64_t seed, bool as_job) {
  int64_t largest = 0;
  const SimulatedCluster cluster{.workers = kWorkers,
                                 .servers = 1 + static_cast<int>(seed % 3),
                                 .seed = seed,
                                 .consistency = {staleness}};
  run_steppers(cluster, as_job, [&](Node& node, const Stepper& worker) {
    std::mt19937 random(seed * kWorkers + node.index);
    const Floats gradient = one_push_of(node.index);
    for (int64_t step = 0; step < 12; ++step) {
      const Floats counts = counts_in(worker.pull(step));
      EXPECT_EQ(counts[node.index], step) << "seed " << seed;
      largest = std::max<int64_t>(largest, step - std::ranges::min(counts));
      node.sleep(std::chrono::milliseconds(random() % (random() % 5 == 0 ? 2000 : 20)));
      worker.push(step, gradient);
    }
    worker.pull(12);
  });
  return largest;
}

TEST(Staleness, ReachesItsBoundAndNeverPassesIt) {
  for (const bool as_job : {true, false}) {
    for (const int64_t staleness : {1, 3}) {
      int64_t largest = 0;
      for (uint64_t seed = 0; seed < 15; ++seed) {
        largest = std::max(largest, largest_lag(staleness, seed, as_job));
        ASSERT_LE(largest, staleness) << "seed " << seed;
      }
      EXPECT_EQ(largest, staleness);
    }
  }
}

TEST(Staleness, UnboundedLetsAFastWorkerFinishAndLosesNoPush) {
  for (const bool as_job : {true, false}) {
    const SimulatedCluster cluster{
        .workers = kWorkers, .servers = 2, .consistency = {Consistency::kUnbounded}};
    run_steppers(cluster, as_job, [&](Node& node, const Stepper& worker) {
      const Floats gradient = one_push_of(node.index);
      if (node.index == 2) node.sleep(20s);
      for (int64_t step = 0; step < 10; ++step) worker.push(step, gradient);
      const Floats counts = counts_in(worker.pull(10));
      EXPECT_EQ(std::ranges::min(counts), node.index == 2 ? 10 : 0);
      EXPECT_EQ(std::ranges::max(counts), 10);
    });
  }
}

TEST(Staleness, ANonFinitePushIsDroppedWholeAndCounted) {
  SimulatedCluster{.servers = 3, .consistency = {2}}.run([](Client& client, int rank) {
    create_or_attach(client, rank, {counters(), {"t", kDynamicTable, {0}, subtract()}});
    const Floats before = pull_values(client, 0, 0, {}, kSize);
    const Floats dense(kSize, 1);
    const Keys keys = {1};
    const Floats row = {INFINITY};
    client.push(0, std::vector<Gradient>{{0, {}, dense}, {1, keys, row}}, {.rows = 5});
    client.push(1, {}, {.rows = 2, .loss_sum = 3});
    const StepOutcome outcome = client.wait(2);
    EXPECT_EQ(outcome.non_finite, (NonFinite{"t", 0}));
    EXPECT_THAT((Keys{outcome.updates, outcome.skipped, outcome.rows, outcome.skipped_rows}),
                ElementsAre(2, 1, 7, 5));
    EXPECT_EQ(pull_values(client, 2, 0, {}, kSize), before);
  });
}

TEST(BackupWorkers, AJobsStepTakesTheSameFirstPushesOnEveryServer) {
  constexpr int64_t kSteps = 12;
  for (uint64_t seed = 0; seed < 15; ++seed) {
    const SimulatedCluster cluster{
        .workers = kWorkers, .servers = 3, .seed = seed, .consistency = {.backup_workers = 1}};
    cluster.run([&](Client& client, int rank) {
      client.attach({counters()});
      const std::array initial = {in_memory(Tensor::zeros(DType::kFloat32, {kSize}))};
      if (rank == 0) client.create({counters()}, initial);
      const Floats gradient = one_push_of(rank);
      Floats values(kSize);
      for (StepOutcome total; true;) {
        total += client.pull(total.step, std::array{Read{0, {}, values}});
        // Two pushes a step, each weighted up by 3/2.
        const Floats counts = counts_in(values);
        ASSERT_EQ(std::reduce(counts.begin(), counts.end()), 3 * total.step) << "seed " << seed;
        ASSERT_EQ(total.dropped_rows, 4 * total.step);
        ASSERT_EQ(total.rows, 8 * total.step);
        if (total.step == kSteps) break;
        client.push(total.step++, std::array{Gradient{0, {}, gradient}},
                    {.rows = 4, .batch_rows = 12});
      }
    });
  }
}

TEST(BackupWorkers, AGroupDropsAndCountsTheLatePush) {
  const SimulatedCluster cluster{.workers = 3, .servers = 3, .consistency = {.backup_workers = 1}};
  cluster.run_standing([](Node& node) {
    StandingClient client = node.connect(Group{3});
    client.create(counters(), Floats(kSize));
    if (node.index == 0) node.sleep(10s);
    const PushResult result = push_one(client, 0, {}, Floats(kSize, 1 << node.index), {.rows = 7});
    EXPECT_EQ(result.dropped, node.index == 0);
    EXPECT_THAT(pull_buffer(client, 0, {}, kSize), Each(-3));
    EXPECT_EQ(client.status().counts.dropped_rows, node.index == 0 ? 7 : 0);
  });
}

TEST(Group, EachSetOfParametersStepsByItselfOnTheMean) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SimulatedCluster{.workers = 2, .servers = 3, .seed = seed}.run_standing([](Node& node) {
      StandingClient client = node.connect(Group{2});
      const int w = client.create(counters(), Floats(kSize)).id;
      const int t = client.create({"t", kDynamicTable, {0}, subtract()}, {}).id;
      for (int step = 1; step <= 4; ++step) {
        // The order of the two differs between the ranks.
        if (node.index == 0) push_one(client, t, {1, 2}, {2, 2});
        push_one(client, w, {}, Floats(kSize, 1 + 2 * node.index));
        if (node.index == 1) push_one(client, t, {2}, {6});
        EXPECT_THAT(pull_buffer(client, w, {}, kSize), Each(-2 * step));
        EXPECT_THAT(pull_buffer(client, t, {1, 2}, 2), ElementsAre(-step, -4 * step));
      }
      client.leave();
    });
  }
}

TEST(Group, NamesAMissingWorkerSkipsABadStepAndGoesOnWithoutOneThatLeft) {
  SimulatedCluster{.workers = 2, .servers = 2}.run_standing([](Node& node) {
    StandingClient client = node.connect(Group{2});
    client.create({"w", kDense, {1}, subtract()}, Floats{0});
    if (node.index == 1) {
      node.sleep(45s);
      EXPECT_THROW(push_one(client, 0, {}, {NAN}), NonFiniteError);
      return client.leave();
    }
    const auto pulling = [&] { pull_buffer(client, 0, {}, 1); };
    push_one(client, 0, {}, {1});
    EXPECT_THAT(pulling, FailsWith<TimeoutError>("nothing comes from worker 1"));
    EXPECT_THAT(pulling, FailsWith<NonFiniteError>("'w'", "rank 1"));
    push_one(client, 0, {}, {4});
    EXPECT_THAT(pull_buffer(client, 0, {}, 1), ElementsAre(-4));
  });
}

TEST(Group, EightHalfPrecisionPushesOf30000AverageTo30000) {
  const SimulatedCluster cluster{
      .workers = 8, .servers = 2, .compression = make_compression("fp16")};
  cluster.run_standing([](Node& node) {
    StandingClient client = node.connect(Group{8});
    client.create(counters(), Floats(kSize));
    const int64_t sent = client.traffic().tensor_bytes_sent;
    push_one(client, 0, {}, Floats(kSize, 30000));
    EXPECT_LT(client.traffic().tensor_bytes_sent - sent, kSize * 2.2);
    EXPECT_THAT(pull_buffer(client, 0, {}, kSize), Each(-30000));
  });
}

// Every write keeps all elements of a tensor and all rows of a table equal to the version.
TEST(Versions, ReadersRacingWritersNeverSeeAMix) {
  Keys keys(40);
  std::iota(keys.begin(), keys.end(), 1);
  for (uint64_t seed = 0; seed < 10; ++seed) {
    std::set<int64_t> seen;
    SimulatedCluster{.workers = 4, .servers = 3, .seed = seed}.run_standing([&](Node& node) {
      StandingClient client = node.connect();
      const int w = client.create(counters(), Floats(kSize)).id;
      const int t = client.create({"t", kDynamicTable, {0}, subtract()}, {}).id;
      Floats dense(kSize, -1);
      Floats rows(keys.size(), -1);
      for (int round = 0; round < 15; ++round) {
        if (node.index < 2) {
          client.push(std::vector<Gradient>{{w, {}, dense}, {t, keys, rows}});
          continue;
        }
        std::vector<BufferRead> reads = {{{w, {}, dense}}, {{t, keys, rows}}};
        client.pull(reads);
        ASSERT_THAT(dense, Each(*reads[0].version)) << "seed " << seed;
        ASSERT_THAT(rows, Each(*reads[0].version)) << "seed " << seed;
        seen.insert(*reads[0].version);
      }
    });
    EXPECT_THAT(seen.size(), Ge(4)) << "the readers did not race, seed " << seed;
  }
}

TEST(Versions, ASaveKeepsItsVersionWhileTrainingGoesOn) {
  const testing::TemporaryFolder folder;
  SimulatedCluster{.servers = 3}.run([&](Client& client, int rank) {
    create_or_attach(client, rank, {{"t", kDynamicTable, {0}, subtract()}});
    const Floats ones(50, -1);
    Keys keys(50);
    std::optional<Path> saved;
    for (int64_t step = 0; !saved; client.wait(++step)) {
      if (step == 1) client.start_save(step, folder.path(), "");
      std::iota(keys.begin(), keys.end(), 1 + 10 * step);
      client.push(step, std::array{Gradient{0, keys, ones}}, {});
      if (step > 3) saved = client.finish_save(false);
    }
    EXPECT_EQ(Checkpoint(*saved).values("t")->load().to_vector<float>(), Floats(50, 1));
    EXPECT_EQ(client.finish_save(true), std::nullopt);
  });
}

}  // namespace
}  // namespace shoal::ps
