#include "launch/job/job_file.h"

#include <algorithm>
#include <cstdint>

#include "launch/job/checked_at.h"
#include "launch/job/data_settings.h"
#include "launch/job/document.h"
#include "launch/job/folders.h"
#include "launch/job/loss_settings.h"
#include "launch/job/parameter_settings.h"

namespace shoal::launch {
namespace {

using Type = Value::Type;

constexpr uint64_t kMaxFileBytes = 4 << 20;
constexpr int kMaxWorkers = 512;
constexpr int kMaxRestarts = 1'000'000;
constexpr int kMaxPort = 65535;
constexpr int kMaxServers = 256;
constexpr int kMaxThreads = 1024;
constexpr int kMaxIncrements = 100;
constexpr int kMaxTimeoutSeconds = 1'000'000;

ModelConfig read_model(const Value& table, const Folders& folders) {
  table.expect_keys({"path", "output", "signature", "input_shapes"});
  ModelConfig model{.path = folders.path(table.require("path"))};
  if (const Value* value = table.find("signature")) model.signature = value->non_empty_text();
  if (const Value* shapes = table.find("input_shapes")) {
    for (const Value& input : shapes->table()) {
      Shape& shape = model.input_shapes[input.name];
      for (const Value& size : input.list()) shape.push_back(size.integer(-1));
    }
  }
  return model;
}

void read_batching(const Value& table, TrainConfig& train) {
  if (const Value* value = table.find("batch_size"))
    train.batch_size = value->integer(1, INT32_MAX);
  if (const Value* value = table.find("gradient_accumulation")) {
    train.gradient_accumulation = value->integer(1, INT32_MAX / train.batch_size);
  }
  if (const Value* value = table.find("group_size"))
    train.group_size = value->integer(1, train.batch_size);
}

void read_duration(const Value& table, TrainConfig& train) {
  const Value* epochs = table.find("epochs");
  const Value* steps = table.find("steps");
  if (epochs != nullptr && steps != nullptr) {
    if ((epochs->setting > 0) == (steps->setting > 0)) {
      steps->fail("cannot be given together with train.epochs");
    }
    (epochs->setting > 0 ? steps : epochs) = nullptr;
  }
  if (epochs != nullptr) train.epochs = epochs->integer(1, INT32_MAX);
  if (steps != nullptr) train.steps = steps->integer(1);
}

template <typename Result>
Result parsed(const Value& value, Result (*parse)(std::string_view)) {
  const std::string& text = value.text();
  try {
    return parse(text);
  } catch (const InputError& error) {
    value.fail(error.what());
  }
}

ps::Consistency read_consistency(const Value& table) {
  ps::Consistency consistency;
  if (const Value* value = table.find("staleness")) {
    if (value->type != Type::kInteger && value->text_value != "unbounded") {
      value->fail_expecting(R"(a number of steps or "unbounded")");
    }
    consistency.staleness =
        value->type == Type::kInteger ? value->integer(0, INT32_MAX) : ps::Consistency::kUnbounded;
  }
  if (const Value* value = table.find("backup_workers")) {
    consistency.backup_workers = static_cast<int>(value->integer(0, kMaxWorkers - 1));
    if (consistency.backup_workers > 0 && consistency.staleness > 0) {
      value->fail("needs train.staleness = 0, because otherwise no step waits for a worker");
    }
  }
  return consistency;
}

ps::Compression read_compression(const Value& value) {
  const bool is_table = value.type == Type::kTable;
  if (is_table) value.expect_keys({"name", "ratio"});
  const Value& name = is_table ? value.require("name") : value;
  name.choice({"none", "fp16", "bf16", "topk"});
  std::optional<double> ratio;
  if (const Value* item = is_table ? value.find("ratio") : nullptr) ratio = item->number();
  return checked_at(value, [&] { return ps::make_compression(name.text(), ratio); });
}

void read_sync(const Value& table, TrainConfig& train) {
  if (const Value* value = table.find("bucket_bytes")) train.bucket_bytes = value->integer(1);
  const Value* value = table.find("sync");
  if (value == nullptr) return;
  // In the order of Sync.
  train.sync = static_cast<Sync>(value->choice({"ps", "allreduce"}));
  if (train.sync == Sync::kAllreduce && !train.consistency.is_lockstep()) {
    value->fail(
        "is \"allreduce\", in which every step waits for every worker, so train.staleness and "
        "train.backup_workers must be 0");
  }
}

TrainConfig read_train(const Value& table) {
  table.expect_keys({"loss",
                     "optimizer",
                     "batch_size",
                     "epochs",
                     "steps",
                     "seed",
                     "eval_every",
                     "on_non_finite",
                     "staleness",
                     "sync",
                     "precision",
                     "schedule",
                     "gradient_accumulation",
                     "group_size",
                     "backup_workers",
                     "clip_norm",
                     "compression",
                     "bucket_bytes",
                     "losses",
                     "early_stopping"});
  TrainConfig train{.optimizer = make_optimizer("sgd")};
  if (const Value* value = table.find("optimizer")) train.optimizer = read_optimizer(*value);
  if (const Value* value = table.find("schedule")) train.schedule = read_schedule(*value);
  read_batching(table, train);
  read_duration(table, train);
  if (const Value* value = table.find("seed")) train.seed = value->integer(0);
  if (const Value* value = table.find("eval_every")) train.eval_every = value->integer(1);
  if (const Value* value = table.find("on_non_finite")) {
    train.skip_non_finite = value->choice({"stop", "skip"}) == 1;
  }
  if (const Value* value = table.find("clip_norm")) {
    train.clip_norm = value->finite_number();
    if (*train.clip_norm <= 0) value->fail_expecting("above 0");
  }
  train.consistency = read_consistency(table);
  if (const Value* value = table.find("compression")) train.compression = read_compression(*value);
  if (const Value* value = table.find("precision"))
    train.precision = parsed(*value, parse_precision);
  read_sync(table, train);
  return train;
}

// Providers take every option as text, and differ in how they spell true and false.
std::string option_text(const Value& value) {
  return value.type == Type::kInteger ? std::to_string(value.integer_value)
                                      : value.non_empty_text();
}

void read_recovery(const Value& table, Sync sync, ClusterConfig& cluster) {
  if (const Value* value = table.find("replicas")) {
    cluster.replicas = static_cast<int>(value->integer(1, 2));
    if (cluster.replicas > 1 && sync == Sync::kAllreduce) {
      value->fail("cannot go with allreduce, which does not outlive a process");
    }
    if (cluster.replicas > 1 && cluster.servers < 2) value->fail("needs at least 2 servers");
  }
  if (const Value* value = table.find("restarts")) {
    cluster.restarts = static_cast<int>(value->integer(0, kMaxRestarts));
  }
  if (const Value* value = table.find("heartbeat_timeout")) {
    cluster.heartbeat_timeout = std::chrono::seconds(value->integer(1, kMaxTimeoutSeconds));
  }
  if (const Value* value = table.find("port")) {
    cluster.port = static_cast<int>(value->integer(0, kMaxPort));
  }
}

ClusterConfig read_cluster(const Value& table, const Folders& folders, Sync sync) {
  table.expect_keys({"workers", "servers", "threads", "timeout", "transport", "replicas", "device",
                     "ort_library", "ort_options", "secret_file", "encryption", "interface", "port",
                     "restarts", "heartbeat_timeout", "metrics_port"});
  const auto count = [](const Value& value, int most) {
    return static_cast<int>(value.integer(1, most));
  };
  ClusterConfig cluster;
  if (const Value* value = table.find("workers")) cluster.workers = count(*value, kMaxWorkers);
  if (const Value* value = table.find("servers")) {
    cluster.servers =
        static_cast<int>(value->integer(sync == Sync::kAllreduce ? 0 : 1, kMaxServers));
  }
  if (const Value* value = table.find("threads")) cluster.threads = count(*value, kMaxThreads);
  if (const Value* value = table.find("timeout")) {
    cluster.timeout = std::chrono::seconds(count(*value, kMaxTimeoutSeconds));
  }
  if (const Value* value = table.find("transport")) {
    // In the order of Transport.
    cluster.transport = static_cast<net::Transport>(value->choice({"auto", "tcp"}));
  }
  if (const Value* value = table.find("secret_file")) cluster.secret_file = folders.path(*value);
  if (const Value* value = table.find("encryption")) cluster.security.encrypt = value->flag();
  if (const Value* value = table.find("interface")) cluster.interface = value->non_empty_text();
  read_recovery(table, sync, cluster);
  if (const Value* value = table.find("metrics_port")) {
    cluster.metrics_port = static_cast<int>(value->integer(0, kMaxPort));
    if (cluster.port != 0 && cluster.metrics_port == cluster.port) {
      value->fail("must differ from cluster.port");
    }
  }
  if (const Value* value = table.find("device")) {
    cluster.device = parsed(*value, parse_device_name);
  }
  if (const Value* value = table.find("ort_library")) cluster.ort.library = folders.path(*value);
  if (const Value* options = table.find("ort_options")) {
    for (const Value& option : options->table()) {
      cluster.ort.options[option.name] = option_text(option);
    }
  }
  return cluster;
}

void read_output(const Value& table, const Folders& folders, OutputConfig& output) {
  table.expect_keys({"dir", "checkpoint_every", "keep_checkpoints", "incremental_checkpoints",
                     "log_every", "publish_every", "trace"});
  if (const Value* value = table.find("dir")) output.dir = folders.path(*value);
  if (const Value* value = table.find("checkpoint_every")) {
    output.checkpoint_every = value->integer(1);
  }
  if (const Value* value = table.find("keep_checkpoints")) {
    output.keep_checkpoints = value->integer(1);
  }
  if (const Value* value = table.find("incremental_checkpoints")) {
    output.incremental_checkpoints = static_cast<int>(value->integer(0, kMaxIncrements));
  }
  if (const Value* value = table.find("trace")) output.trace = folders.path(*value);
  if (const Value* value = table.find("log_every")) output.log_every = value->integer(1);
  if (const Value* value = table.find("publish_every")) output.publish_every = value->integer(1);
}

// A job that has no end of its own needs versions and checkpoints on the way.
void adapt_to_following(const Value& follow, Job& job) {
  using Decay = RateSchedule::Decay;
  const Decay decay = job.train.schedule.decay;
  if (job.data.holdout) follow.fail("cannot go with data.holdout: name files in data.eval");
  if (job.train.epochs != 1) follow.fail("trains on each file once, so train.epochs must be 1");
  if (!job.train.steps && (decay == Decay::kLinear || decay == Decay::kCosine)) {
    follow.fail("has no last step for train.schedule to decay to: set train.steps");
  }
  job.output.publish_every = 100;
  job.output.checkpoint_every = 1000;
  job.output.keep_checkpoints = 3;
}

}  // namespace

JobSource read_job_source(const std::string& path, std::vector<Setting> settings) {
  if (File::open(path).size() > kMaxFileBytes) {
    throw InputError("{} is not a job file: it is larger than {} MiB", path, kMaxFileBytes >> 20);
  }
  return {.path = path,
          .text = read_file(path),
          .current_folder = std::filesystem::current_path(),
          .settings = std::move(settings)};
}

Job parse_job(const JobSource& source) {
  const Value top = parse_document(source);
  top.expect_keys({"model", "data", "train", "parameters", "cluster", "output"});
  Job job{.path = resolve_path(source.current_folder, source.path)};
  const Folders folders{.job = job.path.parent_path(), .current = source.current_folder};
  // An absent table reads as an empty one, so the message names the key that is needed.
  const auto section = [&](const std::string& name) {
    const Value* table = top.find(name);
    return table != nullptr ? *table : Value{.key = name, .place = top.place};
  };

  job.model = read_model(section("model"), folders);
  const Value data = section("data");
  job.data = read_data(data, folders);
  const Value train = section("train");
  job.train = read_train(train);
  job.train.losses = read_losses(section("model"), data, train);
  if (const Value* table = train.find("early_stopping")) {
    job.train.early_stopping = read_early_stopping(*table, job);
  }
  const Value parameters = section("parameters");
  for (const Value& table : parameters.table()) job.parameters.push_back(read_parameter(table));
  job.cluster = read_cluster(section("cluster"), folders, job.train.sync);
  job.output.dir = folders.job / "runs" / job.path.stem();
  if (job.data.follow) adapt_to_following(data.require("follow"), job);
  read_output(section("output"), folders, job.output);
  if (!source.warm_start.empty()) job.warm_start = resolve_path(folders.current, source.warm_start);
  return job;
}

}  // namespace shoal::launch
