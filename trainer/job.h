#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/net/security.h"
#include "common/net/transport.h"
#include "common/optimizer/config.h"
#include "ps/codec/compression.h"
#include "ps/parameter_config.h"
#include "ps/step.h"
#include "trainer/data/data_config.h"
#include "worker/backend/ort/settings.h"
#include "worker/runtime/device_name.h"

namespace shoal {

// A job file after parsing: plain data, every path absolute, every value in range.

struct ModelConfig {
  Path path;
  std::string signature;
  std::map<std::string, Shape> input_shapes;
};

enum class Loss { kBinaryCrossEntropy, kCrossEntropy, kMse, kMae, kHuber, kGraph };
// As a job file spells them, in that order.
inline constexpr std::array<std::string_view, 6> kLossNames = {
    "binary_cross_entropy", "cross_entropy", "mse", "mae", "huber", "graph"};

// One term of what training minimizes.
struct LossConfig {
  std::string name;    // Precedes its metrics. Empty for a job's only loss.
  std::string output;  // Empty: the graph's only output.
  Loss loss = Loss::kBinaryCrossEntropy;
  double weight = 1;
  // These three are as in LabelSpec. Loss::kGraph has no label.
  std::optional<std::string> label;
  std::optional<std::string> positive;
  std::vector<std::string> classes;
  std::optional<std::string> weight_column;
};

// The key of one of a loss's metrics.
inline std::string metric_name(const std::string& loss, std::string_view metric) {
  return fmt::format("{}{}{}", loss, loss.empty() ? "" : "/", metric);
}

inline bool higher_is_better(std::string_view metric) {
  return metric.ends_with("auc") || metric.ends_with("accuracy");
}

struct EarlyStopping {
  std::string metric = "loss";  // A key of Evaluation::metrics.
  int64_t patience = 3;         // Evaluations in a row without a gain that end the job.
  double min_delta = 0;         // A smaller gain is none.
};

// Where dense parameters are kept and updated. Tables are always on the servers.
enum class Sync { kServers, kAllreduce };

struct TrainConfig {
  std::vector<LossConfig> losses;  // At least one.
  OptimizerConfig optimizer;
  RateSchedule schedule;              // Of every optimizer. Its `total_steps` is not known yet.
  int64_t batch_size = 256;           // Of the whole cluster.
  int64_t gradient_accumulation = 1;  // Batches in a step.
  // Rows that go through the graph together. Unset: a worker's slice of a batch.
  std::optional<int64_t> group_size;
  // Training ends at `steps` when set, otherwise after `epochs`.
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  uint64_t seed = 0;
  Precision precision = Precision::kFloat32;
  // Steps between evaluations. Unset: after each epoch. The last step is always evaluated.
  std::optional<int64_t> eval_every;
  std::optional<EarlyStopping> early_stopping;
  bool skip_non_finite = false;  // on_non_finite = "skip" rather than "stop".
  std::optional<double> clip_norm;
  ps::Consistency consistency;
  ps::Compression compression;
  Sync sync = Sync::kServers;
  int64_t bucket_bytes = int64_t{4} << 20;  // Of gradients that allreduce sends together, at least.

  int64_t step_rows() const { return batch_size * gradient_accumulation; }
};

enum class ParameterRole { kDense, kTable, kFrozen };

// One [parameters."PATTERN"] table. Later ones win where several match.
struct ParameterOverride {
  std::string pattern;  // A shell wildcard pattern over tensor names.
  std::optional<ParameterRole> kind;
  std::optional<OptimizerConfig> optimizer;
  std::optional<ps::RowInit> init;
  std::optional<int64_t> padding_idx;
  ps::NamedTableOptions table;
};

struct ClusterConfig {
  int workers = 1;
  int servers = 1;
  int replicas = 1;  // Copies of each shard.
  int restarts = 5;  // Of each process, while the job gets no further.
  std::chrono::seconds heartbeat_timeout{10};
  int port = 0;                     // The coordinator's. 0: any free one.
  std::optional<int> metrics_port;  // For Prometheus. 0: any free one.
  DeviceName device;
  OrtSettings ort;
  std::optional<int> threads;         // Of each worker. Unset: an equal share of the host's cores.
  std::chrono::seconds timeout{600};  // The longest wait for another process.
  net::Transport transport = net::Transport::kAuto;
  net::Security security{};  // The launcher adds the secret, in each process that needs it.
  Path secret_file;          // Empty: a job that uses TCP makes its own secret.
  std::string interface;     // To listen on. Empty: chosen for each host, or none on one host.
};

struct OutputConfig {
  Path dir;
  std::optional<int64_t> checkpoint_every;  // Steps. The last step is always saved.
  std::optional<int64_t> keep_checkpoints;  // Unset: all.
  int incremental_checkpoints = 0;          // Between two full ones.
  std::optional<int64_t> publish_every;     // Steps between the versions that live serving sees.
  Path trace;                               // Empty: none.
  int64_t log_every = 100;                  // Steps between lines of metrics.jsonl.
};

struct Job {
  Path path;  // Of the job file, for messages.
  ModelConfig model;
  DataConfig data;
  TrainConfig train;
  std::vector<ParameterOverride> parameters;
  ClusterConfig cluster;
  OutputConfig output;
  // --warm-start: the run, checkpoint or file of weights that a fresh run starts from.
  std::optional<Path> warm_start;

  // The workers of an allreduce are a fixed set of MPI ranks.
  bool is_elastic() const { return train.sync == Sync::kServers; }
  bool recovers() const { return is_elastic() && cluster.restarts > 0; }
};

}  // namespace shoal
