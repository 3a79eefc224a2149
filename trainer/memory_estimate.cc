#include "trainer/memory_estimate.h"

namespace shoal {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// Resident sizes in jobs whose model and data are tiny.
constexpr int64_t kServerProgramBytes = int64_t{44} << 20;
constexpr int64_t kWorkerProgramBytes = int64_t{72} << 20;
// The weights, their gradient and a copy for evaluation, and by measurement three more at the peak.
constexpr int64_t kDenseCopiesInAWorker = 6;
constexpr int64_t kKeyIndexBytes = 27;
constexpr int64_t kShuffleWindowBytes = int64_t{32} << 20;
constexpr int64_t kSlicesInFlight = 4;

int64_t optimizer_slots(const ps::ParameterConfig& config) {
  return std::ssize(slot_names(config.optimizer));
}

}  // namespace

int64_t ProcessMemory::bytes() const {
  int64_t total = 0;
  for (const Part& part : parts) total += part.bytes;
  return total;
}

ProcessMemory server_memory(const JobFootprint& footprint, const ClusterConfig& cluster) {
  int64_t dense = 0;
  int64_t gradients = 0;
  int64_t fixed = 0;
  int64_t dynamic = 0;
  for (const auto& parameter : footprint.parameters) {
    const ps::ParameterConfig& config = parameter.config;
    if (!parameter.is_on_servers) continue;
    if (config.kind == ps::ParameterKind::kDense) {
      // Two versions of the weights.
      dense += parameter.weights() * kFloatBytes * (2 + optimizer_slots(config));
      gradients += parameter.weights() * kFloatBytes * cluster.workers;
    } else if (config.kind == ps::ParameterKind::kStaticTable) {
      fixed += parameter.rows * ps::record_bytes(config);
    } else {
      dynamic += parameter.rows * (ps::record_bytes(config) + kKeyIndexBytes);
    }
  }
  const int64_t servers = std::max(cluster.servers, 1);
  const int64_t held = (dense + gradients + fixed + dynamic) / servers;
  return {{{"dense weights and optimizer state", dense / servers},
           {"gradients from the workers", gradients / servers},
           {"static tables", fixed / servers},
           {"dynamic tables", dynamic / servers},
           {"backups of other servers", held * (cluster.replicas - 1)},
           {"the program", kServerProgramBytes}}};
}

ProcessMemory worker_memory(const JobFootprint& footprint) {
  int64_t dense = footprint.frozen_bytes;
  for (const auto& parameter : footprint.parameters) {
    if (parameter.config.is_table()) continue;
    const int64_t copies =
        kDenseCopiesInAWorker + (parameter.is_on_servers ? 0 : optimizer_slots(parameter.config));
    dense += parameter.weights() * kFloatBytes * copies;
  }
  return {{{"weights and gradients", dense},
           {"a step's buffers", footprint.step_bytes},
           {"rows read ahead", std::min(footprint.data_bytes, kShuffleWindowBytes) +
                                   footprint.slice_bytes * kSlicesInFlight},
           {"the program", kWorkerProgramBytes}}};
}

}  // namespace shoal
