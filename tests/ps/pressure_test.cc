#include <atomic>
#include <future>
#include <numeric>
#include <thread>

#include "ps/coordinator/run.h"
#include "tests/ps/cluster.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using namespace std::chrono_literals;
using enum ParameterKind;
using Node = SimulatedCluster::Node;
using testing::FailsWith;

constexpr int64_t kMiB = 1 << 20;

bool all_equal(const Floats& values, float expected) {
  return std::ranges::all_of(values, [&](float value) { return value == expected; });
}

// Lets a number of envelopes out, and is then as silent as a process that was killed.
class DyingChannel final : public net::Channel {
 public:
  struct Death {};

  DyingChannel(std::unique_ptr<net::Channel> channel, int& sends_left)
      : channel_(std::move(channel)), sends_left_(sends_left) {}

  void send(const net::Envelope& envelope) override {
    if (sends_left_-- <= 0) throw Death();
    channel_->send(envelope);
  }
  std::optional<net::Envelope> receive(net::Time deadline) override {
    return channel_->receive(deadline);
  }
  net::Time now() const override { return channel_->now(); }

 private:
  std::unique_ptr<net::Channel> channel_;
  int& sends_left_;
};

TEST(Pressure, AClientThatDiesMidRequestBlocksNobodyAndLeavesNothing) {
  constexpr int64_t kSize = 600'000;  // A header and two chunks for each of two servers.
  for (int sends = 1; sends < 7; ++sends) {
    const SimulatedCluster cluster{
        .workers = 2, .servers = 2, .seed = mix_bits(sends), .staging_bytes = kMiB};
    bool dead = false;
    cluster.run_standing([&](Node& node) {
      int sends_left = INT32_MAX;
      node.channel = std::make_unique<DyingChannel>(std::move(node.channel), sends_left);
      node.options.timeout = 5s;
      StandingClient client = node.connect();
      client.create({"w", kDense, {kSize}, subtract()}, Floats(kSize));
      if (node.index == 0) {
        sends_left = sends;
        EXPECT_THROW(push_one(client, 0, {}, Floats(kSize, 100)), DyingChannel::Death);
        dead = true;
        return;
      }
      while (!dead) node.sleep(100ms);
      push_one(client, 0, {}, Floats(kSize, 1));
      node.sleep(1min);
      EXPECT_TRUE(all_equal(pull_buffer(client, 0, {}, kSize), -1));
      for (const ServerStatus& server : client.status().servers) EXPECT_EQ(server.staged_bytes, 0);
    });
  }
}

TEST(Pressure, ChunksOfSeveralWindowsSurviveReorderingAndDuplication) {
  SimulatedCluster{}.run_standing([](Node& node) {
    StandingClient client = node.connect();
    Floats values(13 * kMiB + 5);
    std::iota(values.begin(), values.end(), 0);
    client.create({"w", kDense, {std::ssize(values)}}, values);
    EXPECT_TRUE(pull_buffer(client, 0, {}, values.size()) == values);
  });
}

TEST(Pressure, HugeTensorsTinyTensorsAndSequentialKeysAllSpreadEvenly) {
  SimulatedCluster{.servers = 3}.run_standing([](Node& node) {
    StandingClient client = node.connect();
    std::array<int64_t, 3> before{};
    const auto expect_even = [&](const char* what) {
      std::array<int64_t, 3> added{};
      const ClusterStatus status = client.status();
      for (size_t rank = 0; rank < added.size(); ++rank) {
        const int64_t bytes = status.servers[rank].traffic.tensor_bytes_received;
        added[rank] = bytes - std::exchange(before[rank], bytes);
      }
      EXPECT_LT(std::ranges::max(added), 1.1 * std::ranges::min(added)) << what;
    };
    client.create({"huge", kDense, {1000, 1000}}, Floats(1'000'000));
    expect_even("one huge tensor");
    for (int i = 0; i < 300; ++i) client.create({std::to_string(i), kDense, {300}}, Floats(300));
    expect_even("many tiny tensors");
    Keys keys(30'000);
    std::iota(keys.begin(), keys.end(), 0);
    push_one(client, client.create({"t", kDynamicTable, {0}}, {}).id, keys, Floats(keys.size()));
    expect_even("sequential keys");
  });
}

// A standing cluster in threads of this process, over loopback or shared memory.
class RealCluster : public ::testing::TestWithParam<net::Transport> {
 protected:
  ~RealCluster() override { stop(); }

  void start(int servers, uint64_t staging_bytes = ServerOptions().staging_bytes) {
    std::promise<std::string> bound;
    const CoordinatorOptions coordinator{
        "tcp://127.0.0.1:0", 0, servers, 60s, [&](auto& at) { bound.set_value(at); },
        stop_.get_token()};
    roles_.push_back(std::async(std::launch::async, run_coordinator, coordinator));
    options_.coordinator_address = bound.get_future().get();
    ServerOptions server{options_.coordinator_address, kAnyRank, "tcp://127.0.0.1:0"};
    server.staging_bytes = staging_bytes;
    for (int i = 0; i < servers; ++i) {
      roles_.push_back(std::async(std::launch::async, run_server, server));
    }
  }

  void stop() {
    stop_.request_stop();
    for (std::future<void>& role : std::exchange(roles_, {})) role.get();
  }

  void run_clients(int count, const std::function<void(StandingClient&, int)>& program) {
    std::vector<std::future<void>> clients(count);
    for (int index = 0; index < count; ++index) {
      clients[index] = std::async(std::launch::async, [&, index] {
        StandingClient client(options_);
        program(client, index);
      });
    }
    for (std::future<void>& client : clients) client.get();
  }

  ClientOptions options_{.timeout = 120s, .transport = GetParam()};
  std::stop_source stop_;
  std::vector<std::future<void>> roles_;
};

TEST_P(RealCluster, ReadersRacingWritersNeverSeeAMix) {
  constexpr int64_t kSize = 900'000;
  start(3);
  std::atomic<int> writing = 2;
  run_clients(4, [&](StandingClient& client, int index) {
    client.create({"w", kDense, {kSize}, subtract()}, Floats(kSize));
    for (int round = 0; index < 2 && round < 15; ++round) {
      const Floats values(kSize, round);
      if (index == 0) push_one(client, 0, {}, values);
      if (index == 1) client.assign(std::array{BufferWrite{0, "value", {}, values}});
    }
    if (index < 2) --writing;
    while (writing > 0) {
      const Floats values = pull_buffer(client, 0, {}, kSize);
      EXPECT_TRUE(all_equal(values, values[0]));
    }
    EXPECT_EQ(client.version(0), 30);
  });
}

TEST_P(RealCluster, ThirtyTwoEagerClientsStayWithinTheStagingBudget) {
  constexpr int64_t kSize = kMiB;  // 2 MiB for each server.
  start(2, 5 * kMiB);
  StandingClient owner(options_);
  owner.create({"w", kDense, {kSize}, subtract()}, Floats(kSize));
  const Floats ones(kSize, 1);
  run_clients(32, [&](StandingClient& client, int) {
    for (int round = 0; round < 3; ++round) push_one(client, 0, {}, ones);
  });
  EXPECT_TRUE(all_equal(pull_buffer(owner, 0, {}, kSize), -96));
  // The other server may not yet have run what the lead has answered.
  EXPECT_LE(owner.status().servers[0].peak_staged_bytes, 5 * kMiB);
  EXPECT_LE(owner.status().servers[1].peak_staged_bytes, 10 * kMiB);
}

TEST_P(RealCluster, AClientLearnsAtOnceThatItsClusterHasStopped) {
  start(2);
  StandingClient client(options_);
  client.create({"w", kDense, {1}}, Floats{1});
  StandingClient(options_).stop_cluster();
  stop();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { pull_buffer(client, 0, {}, 1); },
                FailsWith<PeerError>("server", "has ended"));
  }
}

// Needs about 12 GiB of memory. Run it with --gtest_also_run_disabled_tests.
TEST_P(RealCluster, DISABLED_ATensorOver2GiBIsPushedPulledSavedAndRestored) {
  constexpr int64_t kSize = 512 * kMiB + 1025;
  const testing::TemporaryFolder folder;
  Floats values(kSize);
  const auto expect_twice_the_pattern = [&](StandingClient& client) {
    std::ranges::fill(values, -1);
    BufferRead read{{0, {}, values}};
    client.pull({&read, 1});
    for (int64_t i = 0; i < kSize; ++i) ASSERT_EQ(values[i], 2 * initial_value(i)) << i;
  };
  start(1);
  {
    StandingClient client(options_);
    for (int64_t i = 0; i < kSize; ++i) values[i] = initial_value(i);
    client.create({"w", kDense, {kSize}, subtract()}, values);
    std::ranges::transform(values, values.begin(), std::negate());
    push_one(client, 0, {}, values);
    expect_twice_the_pattern(client);
    client.save(folder.path());
  }
  stop();
  stop_ = {};
  start(2);
  StandingClient client(options_);
  client.load(folder.path());
  expect_twice_the_pattern(client);
}

INSTANTIATE_TEST_SUITE_P(, RealCluster,
                         ::testing::Values(net::Transport::kAuto, net::Transport::kTcp),
                         [](const auto& it) { return it.index == 0 ? "Auto" : "Tcp"; });

}  // namespace
}  // namespace shoal::ps
