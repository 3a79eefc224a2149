#include "tests/ps/cluster.h"

#include "ps/coordinator/coordinator.h"
#include "tests/ps/simulated_network.h"

namespace shoal::ps {

void SimulatedCluster::run(const std::function<void(Client&, int)>& program) const {
  using ChannelPtr = std::unique_ptr<net::Channel>;
  constexpr std::chrono::seconds kTimeout(30);
  SimulatedNetwork network(seed);
  network.add("sim://coordinator", [&](const ChannelPtr& channel) {
    Coordinator coordinator(workers, servers, kTimeout);
    run_role(coordinator, *channel);
  });
  for (int rank = 0; rank < servers; ++rank) {
    const std::string address = fmt::format("sim://server-{}", rank);
    network.add(address, [&, rank, address](const ChannelPtr& channel) {
      Server server({"sim://coordinator", rank, address, threads, kTimeout}, io);
      run_role(server, *channel);
    });
  }
  for (int rank = 0; rank < workers; ++rank) {
    network.add(fmt::format("sim://worker-{}", rank), [&, rank](ChannelPtr channel) {
      Client client({"sim://coordinator", rank, kTimeout}, std::move(channel));
      program(client, rank);
      client.leave();
    });
  }
  network.run();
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

}  // namespace shoal::ps
