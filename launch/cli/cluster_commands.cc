#include "launch/cli/commands.h"
#include "launch/cli/flags.h"
#include "launch/cli/interruption.h"
#include "launch/commands/join.h"
#include "launch/commands/standing.h"
#include "launch/commands/status.h"

namespace shoal::launch {
namespace {

void add_role(CLI::App& command, RoleOptions& options) {
  add_value(command, "--listen", options.listen, "ADDRESS",
            "HOST:PORT or ipc://PATH; port 0 is any free one")
      ->capture_default_str();
  add_timeout(command, options.timeout_seconds, "The longest wait for the cluster to form");
  command.add_flag("--stop-with-stdin", options.stop_with_stdin, "Stop when stdin is closed");
  add_security(command, options.security);
}

void add_join(CLI::App& command, std::string& target) {
  add_value(command, "--join", target, "ADDRESS|RUN",
            "A coordinator's address, or a running job's folder")
      ->required();
}

constexpr CommandHelp kStatusHelp{"status", "Show what a job or a cluster holds and has done",
                                  R"(Examples:
  # A job, running or not
  shoal status runs/job

  # A standing cluster
  shoal status 127.0.0.1:7000 --json)"};

void add_status(CommandLine& line) {
  const auto [command, options] = line.add<StatusOptions>(kStatusHelp, [](const auto& given) {
    exit_on_signal();
    status_command(given);
  });
  add_argument(command, "RUN_OR_ADDRESS", options.target,
               "A run folder or a coordinator's address");
  command.add_flag("--json", options.json, "Print JSON");
  add_timeout(command, options.timeout_seconds, "The longest wait for an answer");
  add_security(command, options.security);
}

constexpr CommandHelp kWorkerHelp{
    "worker", "Add a worker to a running job",
    R"(It ends with the job. Ctrl-C or SIGTERM makes it leave earlier, and the job goes on.

Examples:
  shoal worker --join runs/live --threads 2)"};

void add_worker(CommandLine& line) {
  const auto [command, options] = line.add<WorkerCommandOptions>(kWorkerHelp, join_as_worker);
  add_join(command, options.join);
  add_count(command, "--threads", options.threads, 1, "By default the job's, or one for each core");
  add_device_name(command, options.device);
  add_timeout(command, options.timeout_seconds, "The longest wait for the coordinator");
  add_security(command, options.security);
}

constexpr CommandHelp kServerHelp{"server", "Add a server to a job or a standing cluster",
                                  R"(Examples:
  # To a running job, which moves some of its shards here
  shoal server --join runs/live

  # To the cluster of `shoal coordinator`
  shoal server --join 127.0.0.1:7000)"};

void add_server(CommandLine& line) {
  const auto [command, options] = line.add<ServerCommandOptions>(kServerHelp, server_command);
  add_join(command, options.join);
  add_count(command, "--rank", options.rank, 0, "Its place; by default the lowest that is free");
  add_count(command, "--threads", options.threads, 1, "By default one for each core");
  add_role(command, options);
}

constexpr CommandHelp kCoordinatorHelp{
    "coordinator", "Run a standing cluster's coordinator",
    R"(A standing cluster holds parameters for the Python and C++ clients; `shoal train` starts its own.
The coordinator prints its address, which servers join and clients connect to. Listening beyond
loopback needs a secret.

Examples:
  shoal coordinator --servers 1 --listen 127.0.0.1:7000)"};

void add_coordinator(CommandLine& line) {
  const auto [command, options] =
      line.add<CoordinatorCommandOptions>(kCoordinatorHelp, coordinator_command);
  add_count(command, "--servers", options.servers, 1, "Servers to wait for");
  add_role(command, options);
}

}  // namespace

void add_cluster_commands(CommandLine& line) {
  add_status(line);
  add_worker(line);
  add_server(line);
  add_coordinator(line);
}

}  // namespace shoal::launch
