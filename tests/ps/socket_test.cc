#include <pthread.h>

#include <csignal>
#include <future>
#include <thread>

#include "common/net/socket_channel.h"
#include "ps/coordinator/run.h"
#include "tests/ps/workload.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using namespace std::chrono_literals;
using testing::FailsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class Sockets : public ::testing::Test {
 protected:
  std::string ipc(const std::string& name) const { return "ipc://" + (folder_ / name).string(); }

  void start(std::function<void()> role) {
    roles_.push_back(std::async(std::launch::async, std::move(role)));
  }
  void await_roles() {
    for (std::future<void>& role : std::exchange(roles_, {})) role.get();
  }

  void start_workers(const std::string& coordinator, int count) {
    results_.assign(count, {});
    for (int rank = 0; rank < count; ++rank) {
      start([=, this] {
        Client client({coordinator, rank, 60s});
        create_or_attach(client, rank, workload_.parameters);
        workload_.train(client, rank, 0, 4);
        results_[rank] = workload_.pull_all(client, 4);
        EXPECT_EQ(client.all_gather(std::string(3 << 20, 'a' + rank)).at(1).back(), 'b');
        client.leave();
      });
    }
  }

  void expect_the_simulated_result() {
    await_roles();
    SimulatedCluster{.workers = 2}.run([&](Client& client, int rank) {
      create_or_attach(client, rank, workload_.parameters);
      workload_.train(client, rank, 0, 4);
      EXPECT_TRUE(workload_.pull_all(client, 4) == results_[rank]);
    });
  }

  const testing::TemporaryFolder folder_;
  const Workload workload_{make_optimizer("adagrad"), 3000};
  std::vector<std::vector<Floats>> results_;
  std::vector<std::future<void>> roles_;
};

TEST_F(Sockets, RolesStartInAnyOrderAndEndByThemselves) {
  const std::string coordinator = ipc("coordinator");
  const std::vector<std::function<void()>> starters = {
      [&] { start([&] { run_coordinator({coordinator, 2, 1, 60s}); }); },
      [&] { start([&] { run_server({coordinator, 0, ipc("server"), 2, 60s}); }); },
      [&] { start_workers(coordinator, 2); }};
  std::array order = {0, 1, 2};
  do {
    for (const int role : order) {
      starters[role]();
      std::this_thread::sleep_for(30ms);
    }
    expect_the_simulated_result();
    EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Sockets, WorksOverTcpOnTheGivenInterfaces) {
  std::promise<std::string> bound;
  start([&] {
    run_coordinator({"tcp://127.0.0.2:0", 2, 2, 60s, [&](auto& at) { bound.set_value(at); }});
  });
  const std::string coordinator = bound.get_future().get();
  EXPECT_THAT(coordinator, StartsWith("tcp://127.0.0.2:"));
  for (const int rank : {0, 1}) {
    start([=] { run_server({coordinator, rank, "tcp://127.0.0.3:0", 1, 60s}); });
  }

  // Garbage gets an answer, and the job goes on.
  const auto channel = net::open_channel();
  channel->send({coordinator, {net::Frame::copy_of<char>("not a header")}});
  const Message answer = decode(channel->receive(channel->now() + 60s).value());
  EXPECT_THAT(std::get<Failure>(answer.body).text, HasSubstr("malformed"));
  EXPECT_THAT([&] { run_server({coordinator, 2, ipc("extra"), 1, 60s}); },
              FailsWith<PeerError>("coordinator refused", "no server 2"));

  start_workers(coordinator, 2);
  expect_the_simulated_result();
}

TEST_F(Sockets, AFailedBindNamesTheAddressAndTheReason) {
  for (const std::string& address : {std::string("tcp://127.0.0.1:0"), ipc("held")}) {
    net::Listener holder = net::listen(address);
    EXPECT_THAT([&] { run_coordinator({holder.address}); },
                FailsWith<IoError>(holder.address, "already in use"));
    holder.channel.reset();
    EXPECT_EQ(net::listen(holder.address).address, holder.address);
  }
  folder_.write("notes", "precious");
  EXPECT_THAT([&] { net::listen(ipc("notes")); }, FailsWith<IoError>("notes", "in use"));
  EXPECT_EQ(read_file(folder_ / "notes"), "precious");
  EXPECT_THAT([&] { net::listen("nonsense"); }, FailsWith<IoError>("nonsense"));
  EXPECT_THAT([&] { const Client client({"nonsense"}); }, FailsWith("nonsense"));
}

TEST_F(Sockets, WaitsEndAtTheirDeadlineDespiteSignals) {
  struct sigaction quiet{};
  struct sigaction previous{};
  quiet.sa_handler = [](int) {};
  ::sigaction(SIGUSR2, &quiet, &previous);
  {
    const std::jthread pest([target = ::pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(2ms)) {
        ::pthread_kill(target, SIGUSR2);
      }
    });
    const auto began = std::chrono::steady_clock::now();
    EXPECT_THAT([&] { const Client client({ipc("nobody"), 3, 100ms}); },
                FailsWith<TimeoutError>("worker 3", "coordinator at " + ipc("nobody")));
    EXPECT_THAT([&] { run_server({ipc("nobody"), 1, ipc("server"), 1, 100ms}); },
                FailsWith<TimeoutError>("server 1", ipc("nobody")));
    EXPECT_GE(std::chrono::steady_clock::now() - began, 200ms);
  }
  ::sigaction(SIGUSR2, &previous, nullptr);
}

}  // namespace
}  // namespace shoal::ps
