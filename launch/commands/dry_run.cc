#include "launch/commands/dry_run.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "common/net/secret.h"
#include "launch/cluster/placement.h"
#include "launch/cluster/run_folder.h"
#include "launch/commands/devices.h"
#include "launch/process/cleanup.h"
#include "launch/process/signals.h"
#include "trainer/dry_run.h"
#include "worker/runtime/devices.h"

namespace shoal::launch {
namespace {

// The resident size of the launcher and the coordinator together.
constexpr int64_t kOverseerBytes = int64_t{82} << 20;

// A folder that goes with this object, or at a stop signal, which also ends the process.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent) : path_(make_socket_folder(parent)) {
    on_stop_signal([path = path_](int signal) {
      remove(path);
      ::_exit(exit_code_after(signal));
    });
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { remove(path_); }

  const Path& path() const { return path_; }

 private:
  static void remove(const Path& path) {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  Path path_;
};

// The host's memory, or less if a container's control group says so.
int64_t usable_memory() {
  int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    int64_t limit = 0;
    if (std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::string in_units(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string describe_work(const Job& job, const JobForecast& forecast) {
  std::string text = fmt::format("rows: {} train, {} eval, {} bad\n", forecast.train_rows,
                                 forecast.eval_rows, forecast.bad_rows);
  if (job.data.follow && !job.train.steps) {
    text += "steps: as long as files arrive";
  } else {
    text += fmt::format("steps: {}{}", job.train.early_stopping ? "at most " : "",
                        forecast.total_steps);
  }
  text += fmt::format(", of {} rows each\n", std::min(job.train.step_rows(), forecast.train_rows));
  if (forecast.checkpoint) {
    text += fmt::format("resumes: at step {}, from {}\n", forecast.steps_done,
                        forecast.checkpoint->string());
  }
  int64_t dense_tensors = 0;
  int64_t dense_weights = 0;
  std::string tables;
  for (const JobFootprint::Parameter& parameter : forecast.footprint.parameters) {
    const ps::ParameterConfig& config = parameter.config;
    if (!config.is_table()) {
      ++dense_tensors;
      dense_weights += parameter.weights();
      continue;
    }
    const bool is_dynamic = config.kind == ps::ParameterKind::kDynamicTable;
    tables +=
        fmt::format("  {} table {}: {}{} rows of {}\n", is_dynamic ? "dynamic" : "static",
                    config.name, is_dynamic ? "about " : "", parameter.rows, config.row_width());
  }
  return fmt::format("{}trained:\n  {} dense weights in {} {}\n{}", text, dense_weights,
                     dense_tensors, dense_tensors == 1 ? "tensor" : "tensors", tables);
}

std::string describe_memory(std::string_view role, int count, const ProcessMemory& memory) {
  if (count == 0) return "";
  std::string text = fmt::format("  each {} (of {}): {}\n", role, count, in_units(memory.bytes()));
  for (const auto& [name, bytes] : memory.parts) {
    if (bytes > 0) text += fmt::format("    {:>10}  {}\n", in_units(bytes), name);
  }
  return text;
}

// What `conduct` checks before it prepares a run.
void check_surroundings(const JobPlan& plan) {
  const ClusterConfig& cluster = plan.job.cluster;
  const RunLock lock(plan.job.output.dir);
  if (listening_ips(std::vector{this_site()}, cluster.interface).empty() && cluster.port != 0) {
    throw InputError("{}: on one host, cluster.port needs cluster.interface", plan.source.path);
  }
  if (!cluster.secret_file.empty()) net::read_secret(cluster.secret_file);
  find_device(cluster.device, 0, with_environment(cluster.ort));
}

}  // namespace

void dry_run(JobPlan plan) {
  const Log log = Log::to_stderr();
  const ScratchFolder scratch(plan.temporary_folder);
  check_surroundings(plan);
  const JobForecast forecast = forecast_job(plan.job, plan.resume, scratch.path(), log);
  if (plan.size_cluster) plan.size_cluster(plan, forecast.needs_servers);

  const ClusterConfig& cluster = plan.job.cluster;
  const ProcessMemory server = server_memory(forecast.footprint, cluster);
  const ProcessMemory worker = worker_memory(forecast.footprint);
  const int64_t needed =
      server.bytes() * cluster.servers + worker.bytes() * cluster.workers + kOverseerBytes;
  const int64_t usable = usable_memory();
  const std::string text = fmt::format(
      "{}memory, estimated:\n{}{}  launcher and coordinator: {}\n  in all: {}, and this host has "
      "{}\n",
      describe_work(plan.job, forecast), describe_memory("server", cluster.servers, server),
      describe_memory("worker", cluster.workers, worker), in_units(kOverseerBytes),
      in_units(needed), in_units(usable));
  std::fputs(text.c_str(), stdout);
  if (needed <= usable) return;
  log.warn("the job needs about {} of memory, and this host has {}: it fits only on more hosts",
           in_units(needed), in_units(usable));
}

}  // namespace shoal::launch
