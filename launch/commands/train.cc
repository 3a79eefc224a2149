#include "launch/commands/train.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/net/secret.h"
#include "launch/cluster/conductor.h"
#include "launch/cluster/mpi_group.h"
#include "launch/commands/child.h"
#include "launch/commands/dry_run.h"
#include "launch/job/job_file.h"
#include "launch/job/value.h"
#include "launch/process/signals.h"
#include "launch/process/supervisor.h"

namespace shoal::launch {
namespace {

std::vector<Setting> settings_of(const TrainOptions& options) {
  std::vector<Setting> settings;
  settings.reserve(options.settings.size());
  for (const std::string& text : options.settings) settings.push_back({"--set " + text, text});
  if (options.workers) {
    settings.push_back({"--workers", fmt::format("cluster.workers={}", *options.workers)});
  }
  if (options.servers) {
    settings.push_back({"--servers", fmt::format("cluster.servers={}", *options.servers)});
  }
  if (options.replicas) {
    settings.push_back({"--replicas", fmt::format("cluster.replicas={}", *options.replicas)});
  }
  if (options.device) {
    settings.push_back({"--device", "cluster.device=" + *options.device, /*literal=*/true});
  }
  if (!options.ort.library.empty()) {
    settings.push_back(
        {"--ort-library", "cluster.ort_library=" + options.ort.library, /*literal=*/true});
  }
  for (const auto& [key, value] : ort_settings(options.ort).options) {
    settings.push_back({"--ort-option",
                        fmt::format("{}={}", join_key("cluster.ort_options", key), value),
                        /*literal=*/true});
  }
  if (options.secret_file) {
    settings.push_back(
        {"--secret-file", "cluster.secret_file=" + *options.secret_file, /*literal=*/true});
  }
  if (options.trace) {
    settings.push_back({"--trace", "output.trace=" + *options.trace, /*literal=*/true});
  }
  if (options.output) {
    settings.push_back({"--output", "output.dir=" + *options.output, /*literal=*/true});
  }
  return settings;
}

void change_setting(JobPlan& plan, std::string source, std::string assignment) {
  plan.source.settings.push_back({std::move(source), std::move(assignment)});
  plan.job = parse_job(plan.source);
}

void fit_servers(JobPlan& plan, bool needs_servers) {
  if (!needs_servers) return change_setting(plan, "a model without tables", "cluster.servers=0");
  if (plan.job.cluster.servers == 0) {
    throw InputError(
        "{} has tables, which stay on the servers with allreduce too: cluster.servers must be at "
        "least 1",
        plan.job.model.path.string());
  }
}

JobPlan plan_job(const TrainOptions& options) {
  JobPlan plan{.source = read_job_source(options.job, settings_of(options)),
               .resume = options.resume,
               .size_cluster = fit_servers};
  plan.source.warm_start = options.warm_start;
  plan.job = parse_job(plan.source);
  const Path secret_file = net::secret_file_in_environment();
  if (plan.job.cluster.secret_file.empty() && !secret_file.empty()) {
    plan.source.settings.push_back(
        {"SHOAL_SECRET_FILE", "cluster.secret_file=" + secret_file.string(), /*literal=*/true});
    plan.job = parse_job(plan.source);
  }
  if (const char* folder = std::getenv("TMPDIR")) plan.temporary_folder = folder;
  return plan;
}

// How many ranks there are, and the flag that asked for them.
struct RankCount {
  int ranks;
  std::string flag;
};

// Every rank that is not a server is a worker.
void fit_to_ranks(const TrainOptions& options, const RankCount& count, JobPlan& plan) {
  const auto& [ranks, flag] = count;
  const int servers = plan.job.cluster.servers;
  const int workers = ranks - servers;
  if (workers < 1) {
    throw InputError("too few ranks: {} for the servers and 1 for a worker need {} {}, got {}",
                     servers, flag, servers + 1, ranks);
  }
  if (options.workers && *options.workers != workers) {
    throw InputError("--workers {} conflicts with {} {}, which leaves {} beside the servers",
                     *options.workers, flag, ranks, workers);
  }
  change_setting(plan, flag, fmt::format("cluster.workers={}", workers));
}

// With allreduce it is the model that says whether there are servers. Ranks that were meant for
// them become workers, unless --workers leaves them out.
void fit_allreduce_to_ranks(const TrainOptions& options, const RankCount& count, JobPlan& plan) {
  change_setting(plan, count.flag,
                 fmt::format("cluster.workers={}", options.workers.value_or(count.ranks)));
  plan.size_cluster = [&options, count](JobPlan& prepared, bool needs_servers) {
    const bool has_spare_ranks =
        !needs_servers && options.workers == count.ranks - prepared.job.cluster.servers;
    fit_servers(prepared, needs_servers);
    if (!has_spare_ranks) fit_to_ranks(options, count, prepared);
  };
}

// Under mpirun the job file alone does not say how many workers there are.
void check_backup_workers(const JobPlan& plan) {
  const int backups = plan.job.train.consistency.backup_workers;
  if (backups >= plan.job.cluster.workers) {
    throw InputError("{}: train.backup_workers must be below the number of workers, {}, got {}",
                     plan.source.path, plan.job.cluster.workers, backups);
  }
}

int run_job(const JobPlan& plan, ProcessGroup& group) {
  check_backup_workers(plan);
  Progress progress = Progress::on_stderr();
  const JobEnd end = conduct(plan, group, progress);
  if (end.signal != 0) {
    progress.print(fmt::format("{}: to continue, run the same command with --resume",
                               end.saved ? "stopped with a checkpoint saved"
                                         : "stopped at once, keeping any earlier checkpoint"));
    return exit_code_after(end.signal);
  }
  std::string result = end.evaluation ? fmt::format("{}\n", describe(*end.evaluation)) : "";
  result += fmt::format("model: {}\n", (plan.job.output.dir / "model.onnx").string());
  std::fputs(result.c_str(), stdout);
  return 0;
}

// Under mpirun, rank 0 checks the job as its flags size it, and the other ranks do nothing.
int check_job(const TrainOptions& options) {
  if (detect_mpirun().value_or(MpiLaunch{}).rank != 0) return 0;
  JobPlan plan = plan_job(options);
  check_backup_workers(plan);
  dry_run(std::move(plan));
  return 0;
}

}  // namespace

int train_command(const TrainOptions& options) {
  if (options.dry_run) return check_job(options);
  std::signal(SIGPIPE, SIG_IGN);
  // /proc/self/exe stays this build even if the file is replaced while the job runs.
  Supervisor supervisor("/proc/self/exe", {program_invocation_name, kChildCommand});
  const std::optional<MpiLaunch> mpirun = detect_mpirun();
  if (!mpirun) return run_job(plan_job(options), supervisor);

  const std::unique_ptr<Ranks> ranks = open_ranks(*mpirun);
  Site site = supervisor.sites().front();
  if (!mpirun->one_host) site.ip = host_ip();
  if (ranks->rank() != 0) {
    follow_rank_zero(*ranks, supervisor, site);
    return 0;
  }
  MpiGroup group(*ranks, supervisor, site);
  JobPlan plan = plan_job(options);
  const bool is_allreduce = plan.job.train.sync == Sync::kAllreduce;
  (is_allreduce ? fit_allreduce_to_ranks : fit_to_ranks)(
      options, {ranks->size(), mpirun->launcher + " -n"}, plan);
  return run_job(plan, group);
}

}  // namespace shoal::launch
