#include "launch/commands/status.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "launch/cluster/run_folder.h"
#include "launch/commands/arguments.h"
#include "launch/commands/status_text.h"
#include "ps/address.h"
#include "ps/checkpoint/folder.h"
#include "ps/client/standing_client.h"
#include "ps/membership/run.h"
#include "trainer/run_files.h"

namespace shoal::launch {
namespace {

using Report = nlohmann::ordered_json;

// A job's servers may be loading, frozen or dead, which is when its status is wanted most. So they
// get only a part of the timeout.
constexpr int kTimeoutParts = 5;

Report report_parameter(const ps::ParameterStatus& status) {
  const ps::ParameterConfig& config = status.info.config;
  const bool is_dynamic = config.kind == ps::ParameterKind::kDynamicTable;
  Shape dims = config.shape;
  if (is_dynamic) dims[0] = -1;
  return {{"id", status.info.id},
          {"name", config.name},
          {"kind", is_dynamic          ? "dynamic_table"
                   : config.is_table() ? "static_table"
                                       : "dense"},
          {"dims", dims},
          {"version", status.info.version},
          {"rows", status.rows},
          {"bytes", status.bytes}};
}

Report report_server(const ps::ServerStatus& server) {
  return {{"address", server.address},
          {"rows", server.rows},
          {"bytes", server.bytes},
          {"queued_bytes", server.staged_bytes},
          {"bytes_sent", server.traffic.tensor_bytes_sent},
          {"bytes_received", server.traffic.tensor_bytes_received}};
}

Report report_member(const ps::MemberStatus& member) {
  const auto& [who, state, rank, gauges] = member;
  return {{"name", who.name()},
          {"role", who.role_name()},
          {"rank", rank},
          {"state", state},
          {"host", who.host},
          {"pid", who.pid},
          {"step", gauges.step},
          {"queue_depth", gauges.queue_depth},
          {"bytes_sent", gauges.bytes_sent},
          {"bytes_received", gauges.bytes_received},
          {"rows", gauges.rows},
          {"parameter_bytes", gauges.parameter_bytes},
          {"memory_bytes", gauges.memory_bytes},
          {"step_seconds", gauges.step_seconds}};
}

bool is_worker(const ps::MemberStatus& member) {
  return member.who.role == ps::Identity::Role::kWorker;
}

void add_roster(const ps::Roster& roster, Report& report) {
  report["epoch"] = roster.epoch;
  report["phase"] = roster.phase;
  report["replicas"] = roster.replicas;
  report["rollbacks"] = roster.rollbacks;
  report["slowest_worker"] = roster.slowest_worker;
  if (!roster.metrics_url.empty()) report["metrics_url"] = roster.metrics_url;
  report["workers"] = std::ranges::count_if(roster.members, is_worker);
  report["members"] = Report::array();
  for (const auto& member : roster.members) report["members"].push_back(report_member(member));
}

// The keys are the same whether or not the servers have answered.
void add_servers(const std::optional<ps::ClusterStatus>& status, Report& report) {
  const auto count = [&](int64_t ps::UpdateCounts::* field) {
    return status ? Report(status->counts.*field) : Report();
  };
  report["updates"] = count(&ps::UpdateCounts::updates);
  report["skipped"] = count(&ps::UpdateCounts::skipped);
  report["dropped_rows"] = count(&ps::UpdateCounts::dropped_rows);
  report["max_staleness"] = count(&ps::UpdateCounts::max_staleness);
  report["servers"] = Report::array();
  report["parameters"] = Report::array();
  if (!status) return;
  for (const auto& server : status->servers) report["servers"].push_back(report_server(server));
  for (const auto& parameter : status->parameters) {
    report["parameters"].push_back(report_parameter(parameter));
  }
}

// A standing cluster has none. Any other refusal comes again when its servers are asked for.
std::optional<ps::Roster> roster_if_job(const ps::ClientOptions& options) {
  try {
    return ps::ask_roster(options);
  } catch (const PeerError&) {
    return std::nullopt;
  }
}

bool has_yet_to_begin(const ps::Roster& roster) {
  return roster.epoch == 1 && std::ranges::none_of(roster.members, [](const ps::MemberStatus& it) {
           return is_worker(it) && it.rank >= 0;
         });
}

// Throws Error, with the reason, if they cannot tell now.
ps::ClusterStatus ask_servers_of_job(const ps::Roster& roster, ps::ClientOptions options) {
  using std::chrono::steady_clock;
  if (has_yet_to_begin(roster)) return {};
  if (roster.phase == "regrouping") throw PeerError("the job is regrouping");
  const std::chrono::duration<double> patience = options.timeout / double{kTimeoutParts};
  options.on_wait = [patience, began = steady_clock::now()] {
    if (steady_clock::now() - began < patience) return;
    throw TimeoutError("not every server answered within {:.3g} s", patience.count());
  };
  return ps::StandingClient(options).status();
}

Report report_cluster(const std::string& address, const net::Security& security,
                      double timeout_seconds) {
  const ps::ClientOptions options{
      .coordinator_address = address, .timeout = timeout_of(timeout_seconds), .security = security};
  Report report = {{"state", "running"}, {"address", address}};
  if (const std::optional<ps::Roster> roster = roster_if_job(options)) {
    add_roster(*roster, report);
    try {
      add_servers(ask_servers_of_job(*roster, options), report);
    } catch (const Error& error) {
      add_servers(std::nullopt, report);
      report["servers_error"] = error.what();
    }
  } else {
    report["workers"] = 0;
    add_servers(ps::StandingClient(options).status(), report);
  }
  return report;
}

Report report_run(const Path& run, const StatusOptions& options) {
  const RunFiles files{run};
  const Path file = cluster_file(run);
  const std::optional<Path> checkpoint = ps::latest_checkpoint(files.checkpoints());
  const bool has_model = std::filesystem::exists(files.model());
  Report report;
  if (std::filesystem::exists(file)) {
    const std::string address = address_of_run(run);
    // Read first, since the file goes when the job ends.
    const Report cluster = Report::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
    report = report_cluster(address, security_of_run(run, options.security.secret_file),
                            options.timeout_seconds);
    report["processes"] = cluster.contains("processes") ? cluster["processes"] : Report::array();
  } else if (has_model || checkpoint || std::filesystem::exists(files.metrics())) {
    report["state"] = has_model && checkpoint ? "finished" : "stopped";
  } else {
    throw InputError("{} is not a run folder, or its job has not started yet", run.string());
  }
  if (checkpoint) report["checkpoint"] = checkpoint->string();
  return report;
}

}  // namespace

void status_command(const StatusOptions& options) {
  std::error_code ignored;
  const bool is_run = std::filesystem::is_directory(options.target, ignored);
  if (!is_run && options.target.find(':') == std::string::npos) {
    throw InputError("{} is neither a run folder nor an address", options.target);
  }
  const Report report = is_run ? report_run(options.target, options)
                               : report_cluster(ps::full_address(options.target),
                                                options.security.read(), options.timeout_seconds);
  if (options.json) {
    fmt::println("{}", report.dump(2, ' ', false, Report::error_handler_t::replace));
  } else {
    fmt::print("{}", status_text(report));
  }
}

}  // namespace shoal::launch
