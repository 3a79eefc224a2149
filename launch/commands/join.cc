#include "launch/commands/join.h"

#include <unistd.h>

#include "launch/cluster/run_folder.h"
#include "launch/commands/arguments.h"
#include "launch/commands/members.h"
#include "launch/job/job_file.h"
#include "launch/process/signals.h"
#include "ps/address.h"
#include "ps/membership/run.h"
#include "trainer/run_files.h"
#include "trainer/setup.h"

namespace shoal::launch {
namespace {

struct RunningJob {
  std::string address;
  Job job;
};

struct Stopped {};

// Throws Stopped if `stop`, or the end of the job, comes before the answer.
RunningJob ask_for_job(const std::string& target, const SecurityFlags& flags,
                       double timeout_seconds, std::vector<Setting> settings,
                       const std::stop_token& stop = {}) {
  std::error_code ignored;
  const bool is_run = std::filesystem::is_directory(target, ignored);
  std::string address = is_run ? address_of_run(target) : ps::full_address(target);
  const net::Security security = is_run ? security_of_run(target, flags.secret_file) : flags.read();
  const auto check_stop = [&] {
    if (stop.stop_requested() || (is_run && has_ended(target))) throw Stopped{};
  };
  JobSource source = decode<Task>(ps::ask_job({.coordinator_address = address,
                                               .timeout = timeout_of(timeout_seconds),
                                               .on_wait = check_stop,
                                               .security = security}))
                         .job;
  std::ranges::move(settings, std::back_inserter(source.settings));
  Job job = parse_job(source);
  job.cluster.security = security;
  check_stop();
  if (::access(RunFiles{job.output.dir}.live().c_str(), R_OK | W_OK) != 0) {
    throw InputError("the job runs in {}, and every host must be able to write there: {}",
                     job.output.dir.string(), last_system_error());
  }
  return {std::move(address), std::move(job)};
}

// Where the job's other processes can reach this one, and nobody else that they cannot.
std::string address_beside(const RunningJob& running) {
  const std::string& coordinator = running.address;
  if (coordinator.starts_with("ipc://")) {
    return fmt::format("{}joined-{}", coordinator.substr(0, coordinator.rfind('/') + 1),
                       ::getpid());
  }
  const std::string& interface = running.job.cluster.interface;
  const std::string ip = interface.empty() ? host_ip() : ip_on(this_site(), interface);
  if (ip.empty()) throw InputError("{} has no IPv4 address: choose one with --listen", host_name());
  return fmt::format("tcp://{}:0", ip);
}

Membership joining_as(ps::Identity::Role role, const RunningJob& running, int threads) {
  Membership membership{ps::own_identity(role, host_name()), running.address, threads};
  Log::to_stderr().info("joining the job in {} as {}", running.job.output.dir.string(),
                        membership.who.name());
  return membership;
}

}  // namespace

int join_as_worker(const WorkerCommandOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  std::vector<Setting> settings;
  if (options.device) {
    settings.push_back({"--device", "cluster.device=" + *options.device, /*literal=*/true});
  }
  RunningJob running;
  try {
    running =
        ask_for_job(options.join, options.security, options.timeout_seconds, std::move(settings));
    // Before it joins, so that its failure does not disturb the job.
    require_noted_model(running.job);
    require_training_files(running.job);
  } catch (const Stopped&) {
    return 0;
  }
  const int threads =
      options.threads.value_or(running.job.cluster.threads.value_or(usable_cores()));
  const int signal =
      run_job_worker(running.job, joining_as(ps::Identity::Role::kWorker, running, threads),
                     /*rank_on_host=*/0, Log::to_stderr());
  return signal == 0 ? 0 : exit_code_after(signal);
}

void join_as_server(const ServerCommandOptions& options, const std::stop_token& drain) {
  if (options.rank) throw InputError("--rank is for a standing cluster, and this is a job");
  RunningJob running;
  try {
    running = ask_for_job(options.join, options.security, options.timeout_seconds, {}, drain);
  } catch (const Stopped&) {
    return;
  }
  const bool has_chosen = options.listen != RoleOptions().listen;
  const std::string listen =
      has_chosen ? ps::full_address(options.listen) : address_beside(running);
  if (listen.starts_with("tcp://") && running.job.cluster.security.secret.empty()) {
    throw InputError(
        "--listen {} would open a job that has no secret to other users: leave it out, or start "
        "the job with cluster.interface",
        options.listen);
  }
  run_job_server(
      running.job,
      joining_as(ps::Identity::Role::kServer, running, options.threads.value_or(usable_cores())),
      listen, drain, Log::to_stderr());
}

}  // namespace shoal::launch
