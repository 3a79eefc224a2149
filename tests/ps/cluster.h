#pragma once

#include <functional>
#include <vector>

#include "ps/client/client.h"
#include "ps/server/server.h"
#include "ps/server/shard_files.h"

namespace shoal::ps {

using Floats = std::vector<float>;
using Keys = std::vector<int64_t>;

struct SimulatedCluster {
  int workers = 1;
  int servers = 1;
  uint64_t seed = 0;
  int threads = 1;
  ShardIo io = {save_shards, load_shards};

  // Runs the production roles on a SimulatedNetwork. Each worker leaves after its `program`.
  void run(const std::function<void(Client&, int rank)>& program) const;
};

// Worker 0 creates the parameters with `initial_value`s, and the others attach.
void create_or_attach(Client& client, int rank, const std::vector<ParameterConfig>& parameters);

// A multiple of 1/8, so that sums in tests are exact.
inline float initial_value(int64_t element) { return static_cast<float>(element % 251) / 8; }

Floats pull_values(Client& client, int64_t version, int parameter, const Keys& keys, size_t count,
                   ReadMode mode = ReadMode::kTraining);

}  // namespace shoal::ps
