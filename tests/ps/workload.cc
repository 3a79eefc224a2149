#include "tests/ps/workload.h"

#include <limits>
#include <random>

namespace shoal::ps {

Workload::Workload(const OptimizerConfig& optimizer, int keys_per_slice)
    : keys_per_slice(keys_per_slice) {
  using enum ParameterKind;
  const int64_t rows = int64_t{3} * keys_per_slice;
  parameters = {{"scalar", kDense, {}, optimizer},
                {"matrix", kDense, {7, 11 * keys_per_slice + 3}, optimizer},
                {"static", kStaticTable, {rows, 19}, optimizer, {}, 0, 5},
                {"empty", kDense, {0, 3}, optimizer},
                {"narrow", kStaticTable, {rows}, optimizer},
                {"dynamic", kDynamicTable, {rows, 3}, optimizer, RowInit::normal(0, 1), 7},
                {"bias", kDense, {1500}, optimizer}};
}

Keys Workload::all_keys(int parameter) const {
  const ParameterConfig& config = parameters[parameter];
  if (!config.is_table()) return {};
  Keys keys(config.shape[0]);
  const bool dynamic = config.kind == ParameterKind::kDynamicTable;
  // mix_bits(0) is 0, the padding key.
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = dynamic ? mix_bits(i) : i;
  if (dynamic) keys[1] = std::numeric_limits<int64_t>::min();
  return keys;
}

std::vector<Workload::Part> Workload::slice(int64_t step, int worker) const {
  if ((step + worker) % 5 == 4) return {};
  std::mt19937_64 random(random_bits(step, worker));
  std::vector<Part> parts;
  for (int id = 0; id < std::ssize(parameters); ++id) {
    Part& part = parts.emplace_back(all_keys(id));
    std::ranges::shuffle(part.keys, random);
    const ParameterConfig& config = parameters[id];
    if (config.is_table()) part.keys.resize(keys_per_slice);
    part.values.resize(config.is_table() ? keys_per_slice * config.row_width()
                                         : element_count(config.shape));
    for (float& value : part.values) value = unit_interval(random()) - 0.5;
  }
  return parts;
}

void Workload::train(Client& client, int rank, int64_t begin, int64_t end) const {
  for (int64_t step = begin; step < end; ++step) {
    const std::vector<Part> parts = slice(step, rank);
    std::vector<Gradient> gradients(parts.size());
    for (int id = 0; id < std::ssize(parts); ++id) {
      gradients[id] = {id, parts[id].keys, parts[id].values};
    }
    client.push(step, gradients, {.rows = 1});
    client.wait(step + 1);
  }
}

std::vector<Floats> Workload::pull_all(Client& client, int64_t version, ReadMode mode) const {
  std::vector<Floats> values(parameters.size());
  std::vector<Keys> keys(parameters.size());
  std::vector<Read> reads;
  for (int id = 0; id < std::ssize(parameters); ++id) {
    values[id].resize(element_count(parameters[id].shape));
    keys[id] = all_keys(id);
    reads.push_back({id, keys[id], values[id]});
  }
  client.pull(version, reads, mode);
  return values;
}

}  // namespace shoal::ps
