#pragma once

#include <map>

#include "tests/ps/cluster.h"

namespace shoal::ps {

// Seeded gradients for parameters of every kind and several awkward shapes.
struct Workload {
  explicit Workload(const OptimizerConfig& optimizer, int keys_per_slice = 40);

  struct Part {
    Keys keys;
    Floats values;
  };
  // By parameter. Empty for some slices, as when a worker has no rows.
  std::vector<Part> slice(int64_t step, int worker) const;

  // Pushes this worker's slices of steps [begin, end), and waits for each.
  void train(Client& client, int rank, int64_t begin, int64_t end) const;

  // Every value of every parameter, in the order of `all_keys` for a table.
  std::vector<Floats> pull_all(Client& client, int64_t version,
                               ReadMode mode = ReadMode::kReadOnly) const;
  Keys all_keys(int parameter) const;

  std::vector<ParameterConfig> parameters;
  int keys_per_slice;
};

}  // namespace shoal::ps
