#include <cmath>
#include <numeric>

#include "ps/client/requests.h"
#include "tests/ps/workload.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using enum ParameterKind;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::FloatNear;

// One step of SGD with a learning rate of 1, the slow way. The sum runs in slice order.
void subtract_step(const Workload& workload, int64_t step, int workers,
                   std::vector<Floats>& values) {
  for (int id = 0; id < std::ssize(values); ++id) {
    const ParameterConfig& config = workload.parameters[id];
    std::map<int64_t, size_t> row_of;
    for (const int64_t key : workload.all_keys(id)) row_of.emplace(key, row_of.size());
    Floats sum(values[id].size());
    for (int worker = 0; worker < workers; ++worker) {
      const auto parts = workload.slice(step, worker);
      if (parts.empty()) continue;
      for (size_t i = 0; i < parts[id].values.size(); ++i) {
        size_t element = i;
        if (config.is_table()) {
          const int64_t key = parts[id].keys[i / config.row_width()];
          if (key == config.padding_row || (config.kind == kDynamicTable && key == 0)) continue;
          element = row_of[key] * config.row_width() + i % config.row_width();
        }
        sum[element] += parts[id].values[i];
      }
    }
    for (size_t i = 0; i < sum.size(); ++i) values[id][i] -= sum[i];
  }
}

void expect_the_slow_way(const SimulatedCluster& cluster, const Workload& workload, int steps) {
  cluster.run([&](Client& client, int rank) {
    create_or_attach(client, rank, workload.parameters);
    std::vector<Floats> expected = workload.pull_all(client, 0, ReadMode::kTraining);
    for (size_t i = 0; i < expected[2].size(); ++i) ASSERT_EQ(expected[2][i], initial_value(i));
    for (size_t i = 0; i < expected[6].size(); ++i) ASSERT_EQ(expected[6][i], initial_value(i));
    for (int step = 0; step < steps; ++step) {
      const std::vector<Floats> read_only = workload.pull_all(client, step);
      workload.train(client, rank, step, step + 1);
      EXPECT_TRUE(workload.pull_all(client, step, ReadMode::kTraining) == expected)
          << "the previous version, seed " << cluster.seed;
      EXPECT_TRUE(workload.pull_all(client, step) == read_only) << "seed " << cluster.seed;
      subtract_step(workload, step, cluster.workers, expected);
      EXPECT_TRUE(workload.pull_all(client, step + 1, ReadMode::kTraining) == expected)
          << "seed " << cluster.seed;
    }
  });
}

TEST(Step, EveryVersionIsExactUnderReorderingAndDuplication) {
  for (int seed = 0; seed < 48; ++seed) {
    expect_the_slow_way({.workers = 1 + seed % 4, .servers = 1 + seed % 3, .seed = mix_bits(seed)},
                        Workload(subtract()), 6);
  }
}

TEST(Step, ThreadsDoNotChangeTheAnswer) {
  expect_the_slow_way({.workers = 3, .servers = 2, .threads = 3}, Workload(subtract(), 9000), 2);
}

TEST(Step, ServerCountDoesNotChangeTheBits) {
  const Workload workload(make_optimizer("adamw", {{"amsgrad", true}}), 300);
  std::map<int, std::vector<Floats>> results;
  for (const int servers : {1, 2, 5}) {
    SimulatedCluster{.workers = 3, .servers = servers}.run([&](Client& client, int rank) {
      create_or_attach(client, rank, workload.parameters);
      workload.train(client, rank, 0, 5);
      results[servers] = workload.pull_all(client, 5);
    });
    EXPECT_TRUE(results[servers] == results[1]) << servers;
  }
}

TEST(Step, ReportsAreMergedAndARetriedPushCountsOnce) {
  SimulatedCluster{.workers = 3, .servers = 2}.run([](Client& client, int rank) {
    create_or_attach(client, rank, {{"mean", kDense, {1}, assign_optimizer()}});
    const Floats value = {1.5F + rank};
    const Gradient gradient{0, {}, value};
    const SliceReport report{.rows = int64_t{10} * rank, .loss_sum = 0.25, .stop = rank == 1};
    for (int attempt = 0; attempt < 3; ++attempt) {
      client.push(0, {&gradient, 1}, report);
      if (attempt == 0) continue;
      const StepOutcome outcome = client.wait(1);
      EXPECT_EQ(outcome.updates, attempt == 1 ? 1 : 0);
      if (attempt == 2) continue;
      EXPECT_TRUE(outcome.committed() && outcome.stop);
      EXPECT_EQ(outcome.rows, 30);
      EXPECT_EQ(outcome.loss_sum, 0.75);
    }
    client.push(1, {}, {});
    EXPECT_FALSE(client.wait(2).stop);
    EXPECT_THAT(pull_values(client, 2, 0, {}, 1), ElementsAre(7.5));
  });
}

TEST(Step, ANonFiniteStepIsAbortedOnEveryServer) {
  const OptimizerConfig adam = make_optimizer("adam", {{"lr", 0.5}});
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SimulatedCluster{.workers = 3, .servers = 3, .seed = seed}.run([&](Client& client, int rank) {
      create_or_attach(client, rank,
                       {{"w", kDense, {4000}, adam}, {"t", kDynamicTable, {0}, adam}});
      const Floats start = pull_values(client, 0, 0, {}, 4000);
      const Floats dense(4000, 1);
      const Keys keys = {static_cast<int64_t>(seed) + 1};  // On one server alone.
      Floats row = {rank == 0 ? 1 : NAN};
      const std::vector<Gradient> gradients = {{0, {}, dense}, {1, keys, row}};
      client.push(0, gradients, {});
      EXPECT_EQ(client.wait(1).non_finite, (NonFinite{"t", 1}));
      row[0] = 1;
      client.push(1, gradients, {.loss_sum = rank == 2 ? INFINITY : 0});
      EXPECT_EQ(client.wait(2).non_finite, (NonFinite{"", 2}));
      EXPECT_EQ(pull_values(client, 1, 0, {}, 4000), start);
      EXPECT_EQ(pull_values(client, 2, 0, {}, 4000), start);

      // Adam moves a weight by lr at its first step, and would not at its third.
      client.push(2, gradients, {});
      EXPECT_TRUE(client.wait(3).committed());
      const Floats end = pull_values(client, 3, 0, {}, 4000);
      for (size_t i = 0; i < end.size(); ++i) ASSERT_NEAR(end[i], start[i] - 0.5, 1e-5);
      EXPECT_THAT(pull_values(client, 3, 1, keys, 1), ElementsAre(FloatNear(-0.5, 1e-5)));
    });
  }
}

TEST(Step, ALateRowUsesTheGlobalStepForBiasCorrection) {
  SimulatedCluster{}.run([](Client& client, int rank) {
    create_or_attach(client, rank, {{"t", kDynamicTable, {0}, make_optimizer("adam")}});
    const Keys keys = {42};
    const Floats one = {1};
    const Gradient gradient{0, keys, one};
    client.push(0, {}, {});
    client.push(1, {&gradient, 1}, {});
    const double expected = -0.001 * (0.1 / (1 - 0.81)) / std::sqrt(0.001 / (1 - 0.999 * 0.999));
    EXPECT_NEAR(pull_values(client, 2, 0, keys, 1)[0], expected, 1e-9);
  });
}

TEST(DynamicTable, NewRowsFollowTheInitAndDependOnlyOnSeedNameAndKey) {
  Keys keys(4000);
  std::iota(keys.begin(), keys.end(), 1);
  const size_t count = keys.size() * 5;
  const auto draw = [&](const char* name, const RowInit& init, uint64_t seed, int servers = 1) {
    Floats rows;
    SimulatedCluster{.servers = servers}.run([&](Client& client, int rank) {
      create_or_attach(client, rank, {{name, kDynamicTable, {0, 5}, subtract(), init, seed}});
      rows = pull_values(client, 0, 0, keys, count);
      EXPECT_THAT(pull_values(client, 0, 0, keys, count, ReadMode::kReadOnly), Each(0));
      EXPECT_THAT(pull_values(client, 0, 0, {0}, 5), Each(0));
    });
    return rows;
  };
  const auto expect_moments = [&](const Floats& rows, double mean, double deviation) {
    EXPECT_NEAR(std::accumulate(rows.begin(), rows.end(), 0.0) / count, mean, 0.03 * deviation);
    double squares = 0;
    for (const float value : rows) squares += (value - mean) * (value - mean);
    EXPECT_NEAR(std::sqrt(squares / count), deviation, 0.02 * deviation);
  };
  const Floats normal = draw("a", RowInit::normal(2, 0.5), 1);
  expect_moments(normal, 2, 0.5);
  expect_moments(draw("a", RowInit::uniform(-1, 5), 1), 2, std::sqrt(3.0));
  EXPECT_THAT(draw("a", RowInit::constant(3), 1), Each(3));
  EXPECT_EQ(draw("a", RowInit::normal(2, 0.5), 1, 3), normal);
  EXPECT_NE(draw("b", RowInit::normal(2, 0.5), 1), normal);
  EXPECT_NE(draw("a", RowInit::normal(2, 0.5), 2), normal);
}

// Worked out from the formulas in docs/formats.md. A resumed job must draw what it would have.
TEST(DynamicTable, NewRowsAreTheDocumentedOnes) {
  SimulatedCluster{}.run([](Client& client, int rank) {
    create_or_attach(client, rank,
                     {{"users", kDynamicTable, {0, 3}, {}, RowInit::normal(0, 1), 5}});
    EXPECT_THAT(pull_values(client, 0, 0, {-9}, 3),
                ::testing::Pointwise(FloatNear(1e-5), Floats{0.931084, -0.452332, -0.532630}));
  });
}

TEST(Client, RefusesWrongArgumentsAndStaysUsable) {
  SimulatedCluster{.servers = 2}.run([](Client& client, int rank) {
    EXPECT_THAT([&] { client.wait(0); }, FailsWith("attach"));
    EXPECT_THAT([&] { client.create({{"w", kDense, {2}}}, {}); }, FailsWith("'w'", "[2]"));
    EXPECT_THAT([&] { client.attach({{"w"}, {"w"}}); }, FailsWith("two", "'w'"));
    EXPECT_THAT([&] { client.attach({{"t", kStaticTable, {4}, {}, {}, 0, 4}}); },
                FailsWith("'t'", "padding"));
    create_or_attach(client, rank, {{"w", kDense, {2}}, {"t", kStaticTable, {9, 2}}});
    EXPECT_THAT([&] { pull_values(client, 0, 1, {9}, 2); }, FailsWith("id 9", "'t'", "9 rows"));
    EXPECT_THAT([&] { pull_values(client, 0, 1, {-1}, 2); }, FailsWith("id -1"));
    EXPECT_THAT([&] { pull_values(client, 0, 0, {}, 3); }, FailsWith("'w'", "3 values"));
    EXPECT_THAT([&] { pull_values(client, 0, 2, {}, 2); }, FailsWith("no parameter 2"));
    EXPECT_THAT(pull_values(client, 0, 1, {8, 1}, 4), ElementsAre(2, 2.125, 0.25, 0.375));
    client.push(0, {}, {});
    client.push(1, {}, {});
    client.wait(2);
    EXPECT_THAT([&] { client.wait(0); }, FailsWith<PeerError>("server", "version 0 is gone"));
  });
}

TEST(Client, AWorkerWithOtherParametersIsRefused) {
  SimulatedCluster{.workers = 2}.run([](Client& client, int rank) {
    create_or_attach(client, rank, {{rank == 0 ? "a" : "b", kDense, {2}}});
    if (rank == 0) return;
    EXPECT_THAT([&] { client.wait(0); }, FailsWith<PeerError>("worker 1 has other parameters"));
  });
}

TEST(Client, ATimeoutNamesThePeerAndWhatWasAwaited) {
  SimulatedCluster{.workers = 2}.run([](Client& client, int rank) {
    create_or_attach(client, rank, {{"w", kDense, {2}}});
    if (rank == 1) return;
    client.push(0, {}, {});
    // The roles have the same timeout, and must outlast this silence.
    EXPECT_THAT([&] { client.wait(1); },
                FailsWith<TimeoutError>("nothing comes from worker 1;", "30 s", "version 1"));
  });
}

// Server 0 owes the oldest reply, but only because it lacks server 1's vote.
TEST(Requests, ATimeoutNamesTheSilentServerAndALateReplyStillCounts) {
  using namespace std::chrono_literals;
  Requests requests("worker 0", 30s);
  requests.name_servers({"a", "b"});
  const net::Time start;
  Outbox out;
  const auto ask = [&](net::Time now) {
    requests.open({.peer = "a", .id = requests.next_id(), .body = Pull{}},
                  {"send version 7", [](const Message&) {}}, false, now, out);
    return out.back();
  };
  const Message late = ask(start);
  EXPECT_EQ(requests.check_deadline(start + 29s).size(), 0);
  EXPECT_EQ(requests.check_deadline(start + 30s).size(), 2);
  requests.receive(reply(late, Values{}), start + 30s, out);
  EXPECT_EQ(requests.deadline(), net::kNever);

  ask(start + 40s);
  requests.receive(reply(requests.check_deadline(start + 70s).at(0), Absent{{1}}), start + 70s,
                   out);
  EXPECT_THAT([&] { return requests.check_deadline(start + 71s); },
              FailsWith<TimeoutError>("nothing comes from server 1 at b;", "version 7"));
}

TEST(Client, AllGatherReturnsEveryPartByRank) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SimulatedCluster{.workers = 3, .seed = seed}.run([](Client& client, int rank) {
      for (char round = 0; round < 6; ++round) {
        EXPECT_THAT(client.all_gather(std::string(rank, round)),
                    ElementsAre("", std::string(1, round), std::string(2, round)));
      }
      if (rank == 2) return;
      EXPECT_THAT([&] { client.all_gather(""); }, FailsWith<PeerError>("has left"));
    });
  }
}

}  // namespace
}  // namespace shoal::ps
