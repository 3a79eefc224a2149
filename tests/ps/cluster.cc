#include "tests/ps/cluster.h"

#include "ps/coordinator/coordinator.h"
#include "tests/ps/simulated_network.h"

namespace shoal::ps {
namespace {

using ChannelPtr = std::unique_ptr<net::Channel>;
using Node = SimulatedCluster::Node;

constexpr std::chrono::seconds kRoleTimeout(30);
constexpr const char* kCoordinator = "sim://coordinator";

void simulate(const SimulatedCluster& cluster, int job_workers, int nodes,
              const std::function<void(Node&)>& program) {
  SimulatedNetwork network(cluster.seed);
  network.add(kCoordinator, [&](const ChannelPtr& channel) {
    Coordinator coordinator(job_workers, cluster.servers, kRoleTimeout);
    run_role(coordinator, *channel);
  });
  const auto launch_save = [&](const SaveOrder& order, std::function<void()> write) {
    if (cluster.before_save) cluster.before_save(order);
    return std::async(std::launch::deferred, std::move(write));
  };
  for (int rank = 0; rank < cluster.servers; ++rank) {
    const std::string address = fmt::format("sim://server-{}", rank);
    network.add(address, [&, rank, address](const ChannelPtr& channel) {
      ServerOptions options{kCoordinator, rank, address, cluster.threads, kRoleTimeout};
      options.staging_bytes = cluster.staging_bytes;
      Server server(options, {.launch_save = launch_save});
      run_role(server, *channel);
    });
  }
  for (int index = 0; index < nodes; ++index) {
    network.add(fmt::format("sim://client-{}", index), [&, index](ChannelPtr channel) {
      const auto sleep = [clock = channel.get()](std::chrono::milliseconds duration) {
        for (const net::Time end = clock->now() + duration; clock->now() < end;)
          clock->receive(end);
      };
      Node node{index,
                {kCoordinator, index, kRoleTimeout, cluster.consistency, {}, cluster.compression},
                std::move(channel),
                sleep};
      program(node);
    });
  }
  network.run();
}

}  // namespace

void SimulatedCluster::run(const std::function<void(Client&, int)>& program) const {
  run_nodes(0, [&](Node& node) {
    Client client(node.options, std::move(node.channel));
    program(client, node.index);
    client.leave();
  });
}

void SimulatedCluster::run_nodes(int extra, const std::function<void(Node&)>& program) const {
  simulate(*this, workers, workers + extra, program);
}

void SimulatedCluster::run_standing(const std::function<void(Node&)>& program) const {
  int running = workers;
  simulate(*this, 0, workers + 1, [&](Node& node) {
    if (node.index < workers) {
      const std::shared_ptr<void> at_return(nullptr, [&](void*) { --running; });
      return program(node);
    }
    while (running > 0) node.sleep(std::chrono::seconds(1));
    node.connect().stop_cluster();
  });
}

void create_or_attach(Client& client, int rank, const std::vector<ParameterConfig>& parameters) {
  if (rank != 0) return client.attach(parameters);
  std::vector<TensorSourcePtr> initial;
  for (const ParameterConfig& config : parameters) {
    const Tensor tensor(DType::kFloat32, config.shape);
    int64_t element = 0;
    for (float& value : tensor.values<float>()) value = initial_value(element++);
    initial.push_back(in_memory(tensor));
  }
  client.create(parameters, initial);
}

Floats pull_values(Client& client, int64_t version, int parameter, const Keys& keys, size_t count,
                   ReadMode mode) {
  Floats values(count, -1);
  const Read read{parameter, keys, values};
  client.pull(version, {&read, 1}, mode);
  return values;
}

Floats pull_buffer(StandingClient& client, int parameter, const Keys& keys, size_t count,
                   const std::string& buffer) {
  Floats values(count, -1);
  BufferRead read{{parameter, keys, values}, buffer};
  client.pull({&read, 1});
  return values;
}

PushResult push_one(StandingClient& client, int parameter, const Keys& keys, const Floats& values,
                    const PushOptions& options) {
  const Gradient gradient{parameter, keys, values};
  return client.push({&gradient, 1}, options);
}

}  // namespace shoal::ps
