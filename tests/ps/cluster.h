#pragma once

#include <functional>
#include <vector>

#include "ps/client/client.h"
#include "ps/client/standing_client.h"
#include "ps/server/server.h"

namespace shoal::ps {

using Floats = std::vector<float>;
using Keys = std::vector<int64_t>;

// Runs the production roles on a SimulatedNetwork.
struct SimulatedCluster {
  // One client's view of the simulation.
  struct Node {
    int index = 0;
    ClientOptions options;
    std::unique_ptr<net::Channel> channel;
    // Lets simulated time pass, between two calls of the client that has taken the channel.
    std::function<void(std::chrono::milliseconds)> sleep;

    StandingClient connect(const std::optional<Group>& group = {}) {
      return {options, group, std::move(channel)};
    }
  };

  int workers = 1;
  int servers = 1;
  uint64_t seed = 0;
  int threads = 1;
  Consistency consistency{};
  Compression compression{};
  uint64_t staging_bytes = ServerOptions().staging_bytes;
  std::function<void(const SaveOrder&)> before_save{};

  // A job. Each worker leaves after its `program`.
  void run(const std::function<void(Client&, int rank)>& program) const;
  // A job with `extra` further nodes, whose indexes follow the workers'.
  void run_nodes(int extra, const std::function<void(Node&)>& program) const;
  // A standing cluster, which stops when its `workers` clients have returned.
  void run_standing(const std::function<void(Node&)>& program) const;
};

// Worker 0 creates the parameters with `initial_value`s, and the others attach.
void create_or_attach(Client& client, int rank, const std::vector<ParameterConfig>& parameters);

// A multiple of 1/8, so that sums in tests are exact.
inline float initial_value(int64_t element) { return static_cast<float>(element % 251) / 8; }

Floats pull_values(Client& client, int64_t version, int parameter, const Keys& keys, size_t count,
                   ReadMode mode = ReadMode::kTraining);

// For a standing cluster.
Floats pull_buffer(StandingClient& client, int parameter, const Keys& keys, size_t count,
                   const std::string& buffer = "value");
PushResult push_one(StandingClient& client, int parameter, const Keys& keys, const Floats& values,
                    const PushOptions& options = {});

// SGD with a learning rate of 1.
inline OptimizerConfig subtract() { return make_optimizer("sgd", {{"lr", 1.0}}); }

}  // namespace shoal::ps
