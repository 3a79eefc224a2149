#include <cmath>
#include <numeric>
#include <set>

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
using ::testing::FloatNear;
using ::testing::Optional;

void on_three_servers(const std::function<void(StandingClient&)>& program) {
  SimulatedCluster{.servers = 3}.run_standing([&](Node& node) {
    StandingClient client = node.connect();
    program(client);
  });
}

int create_table(StandingClient& client, const std::string& name, int64_t width,
                 const OptimizerConfig& optimizer = subtract(), const TableOptions& table = {}) {
  return client
      .create({.name = name,
               .kind = kDynamicTable,
               .shape = {0, width},
               .optimizer = optimizer,
               .table = table},
              {})
      .id;
}

TEST(Standing, RacingCreatesAgreeOnOneParameterEach) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::map<std::string, std::set<std::pair<int, float>>> found;
    int conflicts = 0;
    SimulatedCluster{.workers = 4, .servers = 3, .seed = seed}.run_standing([&](Node& node) {
      StandingClient client = node.connect();
      for (int i = 0; i < 4; ++i) {
        const int number = (i + node.index) % 4;
        const size_t size = 1500 + 700 * number;
        const ParameterConfig config{std::to_string(number), kDense, {static_cast<int64_t>(size)}};
        const int id = client.create(config, Floats(size, node.index)).id;
        const Floats values = pull_buffer(client, id, {}, size);
        EXPECT_THAT(values, Each(values[0]));
        found[config.name].emplace(id, values[0]);
      }
      try {
        client.create({"mine", kDense, {node.index + 1}}, Floats(node.index + 1));
      } catch (const ConflictError&) {
        ++conflicts;
      }
      EXPECT_EQ(client.list().size(), 5);
    });
    for (const auto& [name, answers] : found) EXPECT_EQ(answers.size(), 1) << "seed " << seed;
    EXPECT_EQ(conflicts, 3);
  }
}

TEST(Standing, EveryBufferCanBeReadAndSet) {
  on_three_servers([](StandingClient& client) {
    const OptimizerConfig momentum = make_optimizer("sgd", {{"lr", 0.5}, {"momentum", 0.5}});
    ParameterConfig config{"w", kDense, {1000, 3}, momentum};
    config.lod = {{0, 400, 1000}};
    const int id = client.create(config, Floats(3000, 10)).id;
    EXPECT_THAT(pull_buffer(client, id, {}, 3000, "gradient"), Each(0));
    EXPECT_THAT(push_one(client, id, {}, Floats(3000, 4)).versions, ElementsAre(1));
    EXPECT_THAT(pull_buffer(client, id, {}, 3000), Each(8));
    EXPECT_THAT(pull_buffer(client, id, {}, 3000, "gradient"), Each(4));
    EXPECT_THAT(pull_buffer(client, id, {}, 3000, "momentum"), Each(4));

    const Floats value(3000, 1);
    const Floats velocity(3000, 2);
    const std::vector<BufferWrite> writes = {{id, "value", {}, value},
                                             {id, "momentum", {}, velocity}};
    EXPECT_THAT(client.assign(writes), ElementsAre(2, 2));
    push_one(client, id, {}, Floats(3000, 1), {.learning_rates = {2}});
    EXPECT_THAT(client.assign(std::vector<BufferWrite>{{id, ""}}), ElementsAre(4));
    EXPECT_THAT(pull_buffer(client, id, {}, 3000), Each(1 - 2 * (0.5 * 2 + 1)));
    EXPECT_EQ(client.lookup("w").config, config);
    EXPECT_EQ(client.version(id), 4);
  });
}

TEST(Standing, TablesSumRepeatedKeysAndListTheirRows) {
  on_three_servers([](StandingClient& client) {
    const int id = create_table(client, "t", 1);
    push_one(client, id, {7, -3, 7, 100, 7}, {1, 2, 4, 8, 16});
    EXPECT_THAT(pull_buffer(client, id, {7, 5, -3, 7}, 4), ElementsAre(-21, 0, -2, -21));
    const Keys keys = {5, 7};
    const Floats rows = {50, 70};
    client.assign(std::vector<BufferWrite>{{id, "value", keys, rows}});
    EXPECT_THAT(pull_buffer(client, id, {7, 5, 100}, 3), ElementsAre(70, 50, -8));
    EXPECT_EQ(client.row_count(id), 4);
    EXPECT_THAT(client.keys(id), ElementsAre(-3, 5, 7, 100));
    EXPECT_EQ(client.status().parameters.at(id).rows, 4);
  });
}

TEST(Standing, BagsTravelAsOneRowEach) {
  for (const int servers : {1, 3}) {
    SimulatedCluster{.servers = servers}.run_standing([&](Node& node) {
      StandingClient client = node.connect();
      const int id = create_table(client, "t", 1);
      Keys keys(64);
      std::iota(keys.begin(), keys.end(), 1);
      keys.insert(keys.end(), {0, 1, 0, 2});  // Key 0 is padding.
      const Keys offsets = {0, 64, 64, 68};
      const Floats gradient = {-64, 5, -2};
      const Gradient means{id, keys, gradient, {.offsets = offsets, .mean = true}};
      client.push({&means, 1});
      Floats rows(3, -1);
      BufferRead read{{id, keys, rows, {offsets}}};
      client.pull({&read, 1});
      EXPECT_THAT(rows, ElementsAre(66, 0, 4));
      EXPECT_EQ(client.traffic().tensor_bytes_sent, servers * 12);
      EXPECT_EQ(client.traffic().tensor_bytes_received, servers * 12);

      const Floats weights(keys.size(), 0.5);
      read = {{id, keys, rows, {offsets, weights, true}}};
      client.pull({&read, 1});
      EXPECT_THAT(rows, ElementsAre(33.0 / 64, 0, 1));
    });
  }
}

TEST(Standing, AnUnchangedVersionMovesNoTensorBytes) {
  on_three_servers([](StandingClient& client) {
    const int id = client.create({"w", kDense, {5000}, subtract()}, Floats(5000, 3)).id;
    const auto bytes_sent = [&] {
      int64_t bytes = 0;
      for (const auto& server : client.status().servers) bytes += server.traffic.tensor_bytes_sent;
      return bytes;
    };
    Floats values(5000);
    BufferRead read{{id, {}, values}};
    for (int round = 0; round < 3; ++round) client.pull({&read, 1});
    EXPECT_EQ(bytes_sent(), 20000);
    push_one(client, id, {}, Floats(5000, 1));
    client.pull({&read, 1});
    EXPECT_EQ(bytes_sent(), 40000);
    EXPECT_EQ(read.version, 1);
    EXPECT_THAT(values, Each(2));
  });
}

TEST(Standing, WrongRequestsGetTypedErrorsAndChangeNothing) {
  on_three_servers([](StandingClient& client) {
    const int w = client.create({"w", kDense, {2}, subtract()}, Floats{1, 2}).id;
    const int t = create_table(client, "t", 1, subtract(), {.max_rows = 2});
    const Floats nan = {0, NAN};
    EXPECT_THAT([&] { client.lookup("v"); }, FailsWith<NotFoundError>("'v'"));
    EXPECT_THAT([&] { client.version(9); }, FailsWith<NotFoundError>("parameter 9"));
    EXPECT_THAT([&] { pull_buffer(client, w, {}, 2, "sum"); }, FailsWith<NotFoundError>("sum"));
    EXPECT_THAT([&] { push_one(client, w, {}, {1}); }, FailsWith<ShapeError>("'w'", "1 values"));
    EXPECT_THAT([&] { client.row_count(w); }, FailsWith<ShapeError>("not a table"));
    EXPECT_THAT([&] { push_one(client, w, {}, nan); }, FailsWith<NonFiniteError>("'w'"));
    EXPECT_THAT([&] { client.assign(std::vector<BufferWrite>{{w, "value", {}, nan}}); },
                FailsWith<NonFiniteError>("'w'"));
    EXPECT_THAT([&] { client.create({"w", kDense, {1}, subtract()}, Floats{1}); },
                FailsWith<ConflictError>("'w'", "[2]", "[1]"));

    const Keys keys = {1, 2, 3};
    const Floats ones = {1, 1, 1};
    const std::vector<Gradient> both = {{w, {}, std::span(ones).first(2)}, {t, keys, ones}};
    EXPECT_THAT([&] { client.push(both); }, FailsWith<TableFullError>("'t'"));
    EXPECT_THAT(pull_buffer(client, w, {}, 2), ElementsAre(1, 2));
    EXPECT_EQ(client.row_count(t), 0);
    EXPECT_THAT(push_one(client, t, {1, 2}, {1, 1}).versions, ElementsAre(1));
  });
}

TEST(Standing, WaitsEndAtAnUpdateATimeoutOrAnInterruption) {
  SimulatedCluster{.workers = 2, .servers = 2}.run_standing([](Node& node) {
    bool interrupt = false;
    node.options.on_wait = [&] {
      if (interrupt) throw std::logic_error("interrupted");
    };
    StandingClient client = node.connect();
    const SeenVersion seen{client.create({"w", kDense, {1}}, Floats{0}).id, 0};
    if (node.index == 1) {
      node.sleep(50s);  // Longer than the timeout.
      push_one(client, seen.parameter, {}, {1});
      return;
    }
    EXPECT_EQ(client.wait_for_update({&seen, 1}, 2s), std::nullopt);
    interrupt = true;
    EXPECT_THROW(client.wait_for_update({&seen, 1}, 1h), std::logic_error);
    interrupt = false;
    EXPECT_THAT(client.wait_for_update({&seen, 1}, std::chrono::milliseconds::max()),
                Optional(ElementsAre(1)));
  });
}

TEST(Standing, ClippingAndLambTakeTheirNormsOverAllServers) {
  on_three_servers([](StandingClient& client) {
    const int w = client.create({"w", kDense, {3600}, subtract()}, Floats(3600)).id;
    const int t = create_table(client, "t", 1);
    const Floats dense(3600, 0.5);  // Norm 30.
    const Keys keys = {9, 9};
    const Floats rows = {10, 30};  // Norm 40, once summed.
    client.push(std::vector<Gradient>{{w, {}, dense}, {t, keys, rows}}, {.clip_norm = 5});
    EXPECT_THAT(pull_buffer(client, w, {}, 3600), Each(FloatNear(-0.05, 1e-7)));
    EXPECT_THAT(pull_buffer(client, t, {9}, 1), Each(FloatNear(-4, 1e-5)));

    // The first step of LAMB is lr * |w| / |sign(g)| in size: 0.1 * 5 / 60.
    Floats start(3600);
    start.front() = 3;
    start.back() = 4;
    const OptimizerConfig lamb = make_optimizer("lamb", {{"lr", 0.1}, {"weight_decay", 0.0}});
    const int l = client.create({"l", kDense, {3600}, lamb}, start).id;
    push_one(client, l, {}, dense);
    const Floats end = pull_buffer(client, l, {}, 3600);
    for (size_t i = 0; i < end.size(); ++i) ASSERT_NEAR(start[i] - end[i], 0.5 / 60, 1e-6);
  });
}

TEST(Standing, SavesLoadIntoAnyClusterAndNeverTakeAVersionBack) {
  const testing::TemporaryFolder folder;
  const ParameterConfig dense{"w", kDense, {3000}, make_optimizer("adagrad", {{"lr", 1.0}})};
  on_three_servers([&](StandingClient& client) {
    const int w = client.create(dense, Floats(3000, 5)).id;
    const int t = create_table(client, "t", 2);
    push_one(client, w, {}, Floats(3000, 3));
    push_one(client, t, {4}, {1, 2});
    EXPECT_EQ(client.save(folder.path()), folder / "step-1");
    push_one(client, w, {}, Floats(3000, 4));
    push_one(client, t, {5}, {1, 2});
    client.load(folder.path());
    EXPECT_THAT(pull_buffer(client, w, {}, 3000), Each(4));
    EXPECT_THAT(client.keys(t), ElementsAre(4));
    EXPECT_EQ(client.version(w), 3);
  });
  SimulatedCluster{.servers = 2}.run_standing([&](Node& node) {
    StandingClient client = node.connect();
    client.create({"other", kDense, {777}}, Floats(777));
    client.load(folder / "step-1");
    const ParameterInfo w = client.lookup("w");
    EXPECT_EQ(w.config, dense);
    EXPECT_EQ(w.version, 1);
    EXPECT_THAT(pull_buffer(client, w.id, {}, 3000, "sum"), Each(9));
    EXPECT_THAT(pull_buffer(client, client.lookup("t").id, {4}, 2), ElementsAre(-1, -2));
  });
  on_three_servers([&](StandingClient& client) {
    create_table(client, "t", 3);
    EXPECT_THAT([&] { client.load(folder.path()); }, FailsWith<ConflictError>("'t'"));
    EXPECT_EQ(client.list().size(), 1);
  });
}

TEST(Standing, TopKDelaysButLosesNothing) {
  SimulatedCluster{.servers = 2, .compression = make_compression("topk", 0.25)}.run_standing(
      [](Node& node) {
        StandingClient client = node.connect();
        const int id = client.create({"w", kDense, {4000}, subtract()}, Floats(4000)).id;
        Floats gradient(4000);
        std::iota(gradient.begin(), gradient.end(), 1);
        push_one(client, id, {}, gradient);
        EXPECT_EQ(std::ranges::count(pull_buffer(client, id, {}, 4000), 0), 3000);
        EXPECT_LT(client.traffic().tensor_bytes_sent, 16000 + 9000);
        for (int round = 0; round < 3; ++round) push_one(client, id, {}, Floats(4000));
        std::ranges::transform(gradient, gradient.begin(), std::negate());
        EXPECT_EQ(pull_buffer(client, id, {}, 4000), gradient);
      });
}

TEST(Standing, AJobCanBeWatchedButNotChanged) {
  bool watched = false;
  SimulatedCluster{.servers = 2}.run_nodes(1, [&](Node& node) {
    if (node.index == 0) {
      Client worker(node.options, std::move(node.channel));
      create_or_attach(worker, 0, {{"t", kStaticTable, {10, 2}}});
      for (int64_t step = 0; !watched; worker.wait(++step)) worker.push(step, {}, {});
      return worker.leave();
    }
    StandingClient client = node.connect();
    while (client.status().counts.updates == 0) node.sleep(10ms);
    const ClusterStatus status = client.status();
    EXPECT_EQ(status.workers, 1);
    EXPECT_EQ(status.servers.at(0).rows + status.servers.at(1).rows, 10);
    EXPECT_THAT(pull_buffer(client, 0, {1}, 2), ElementsAre(0.25, 0.375));
    EXPECT_THAT([&] { push_one(client, 0, {1}, {1, 1}); }, FailsWith("only its workers"));
    watched = true;
  });
}

}  // namespace
}  // namespace shoal::ps
