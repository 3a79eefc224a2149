#include "launch/serve/run_follower.h"

#include <ranges>

#include "launch/cluster/run_folder.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/folder.h"
#include "ps/client/standing_client.h"
#include "ps/membership/run.h"
#include "trainer/best_checkpoint.h"
#include "trainer/data/files.h"
#include "trainer/run_files.h"

namespace shoal::launch {
namespace {

constexpr std::chrono::milliseconds kLookInterval{100};
constexpr std::chrono::seconds kJobPatience{3};
constexpr std::chrono::seconds kRenewalInterval{5};
constexpr int kLoadAttempts = 3;  // A server may be killed while it loads.
// Most recoveries take less, and loading a checkpoint's tables may take much more.
constexpr std::chrono::seconds kRecoveryPatience{5};

std::string identity_of(const Path& checkpoint) {
  return checkpoint.string() + stamp_of(checkpoint);
}

}  // namespace

void RunFollower::run() {
  for (;; std::this_thread::sleep_for(kLookInterval)) {
    try {
      const std::string address = job_address();
      if (!address.empty()) follow_job(address);
      tend_checkpoints();
    } catch (const Error&) {
      tend_checkpoints();  // The job has ended, is regrouping, or does not answer.
    }
  }
}

std::string RunFollower::job_address() const {
  try {
    return address_of_run(options_.folder);
  } catch (const Error&) {
    return "";
  }
}

net::Security RunFollower::job_security(const std::string& address) {
  try {
    return security_of_run(options_.folder);
  } catch (const InputError& error) {
    if (job_address() == address && std::exchange(obstacle_, error.what()) != error.what()) {
      options_.log.warn("serving only the job's checkpoints: {}", error.what());
    }
    throw;
  }
}

serve::Location RunFollower::graph_on(const std::string& servers, const net::Security& security) {
  const Path graph = RunFiles{options_.folder}.graph();
  if (const std::string stamp = stamp_of(graph); stamp != graph_stamp_) {
    graph_digest_ = data::digest_of(File::open(graph));
    graph_stamp_ = stamp;
  }
  return {graph, graph_digest_, servers, -1, security};
}

void RunFollower::offer(std::vector<serve::Offer> offers) {
  offered_ = std::move(offers);
  next_repeat_ = serve::Clock::now() + kRenewalInterval;
  options_.offer(offered_);
}

// A version whose servers did not answer is then tried again.
void RunFollower::repeat_offer() {
  if (serve::Clock::now() >= next_repeat_) offer(offered_);
}

void RunFollower::follow_job(const std::string& address) {
  const auto require_job = [&] {
    if (job_address() != address) throw PeerError("the job has ended");
  };
  const net::Security security = job_security(address);
  ps::StandingClient client({.coordinator_address = address,
                             .timeout = kJobPatience,
                             .on_wait = require_job,
                             .security = security});
  if (client.servers() == 0) throw PeerError("the job has no servers");
  ++visits_;
  int64_t seen = -1;
  std::map<int64_t, std::weak_ptr<const void>> held;
  for (serve::Clock::time_point renewal;;) {
    const bool is_new = client.wait_for_publication(seen, kLookInterval);
    if (!is_new && seen < 0) {
      tend_checkpoints();
      continue;
    }
    repeat_offer();
    std::erase_if(clusters_, [](const Cluster& it) { return it.lease.expired(); });
    const bool is_free =
        std::erase_if(held, [](const auto& it) { return it.second.expired(); }) > 0;
    if (!is_new && !is_free && serve::Clock::now() < renewal) continue;
    const auto versions = std::views::keys(held);
    const int64_t latest = client.hold({versions.begin(), versions.end()});
    renewal = serve::Clock::now() + kRenewalInterval;
    if (std::exchange(seen, latest) == latest) continue;
    const auto lease = std::make_shared<char>();
    held[latest] = lease;
    latest_checkpoint_ = offered_checkpoint_ = "";
    lost_at_.reset();
    serve::Location location = graph_on(address, security);
    location.published = latest;
    location.epoch = client.epoch();
    location.visit = visits_;
    offer({{latest, std::move(location), lease}});
  }
}

// Whether the job whose version is on offer may be about to publish again.
bool RunFollower::awaits_recovery() {
  if (offered_.empty() || offered_[0].location.published < 0) return false;
  if (job_address() != offered_[0].location.servers) return false;
  if (!lost_at_) lost_at_ = serve::Clock::now();
  return serve::Clock::now() < *lost_at_ + kRecoveryPatience;
}

// Of the job whose version is on offer. A host that dies leaves cluster.json behind.
bool RunFollower::is_job_alive() const {
  const serve::Location& job = offered_[0].location;
  if (job_address() != job.servers) return false;
  try {
    ps::ask_roster(
        {.coordinator_address = job.servers, .timeout = kJobPatience, .security = job.security});
    return true;
  } catch (const Error&) {
    return false;
  }
}

void RunFollower::tend_checkpoints() {
  if (awaits_recovery()) return;
  std::erase_if(clusters_, [](const Cluster& it) { return it.lease.expired(); });
  if (!clusters_.empty() && clusters_.back().servers->has_lost_one()) {
    options_.log.warn("a server has died, so the checkpoint is loaded again");
    clusters_.pop_back();
    latest_checkpoint_ = offered_checkpoint_ = "";
  }
  const std::optional<Path> latest = ps::latest_checkpoint(RunFiles{options_.folder}.checkpoints());
  if (!latest && !offered_.empty() && offered_[0].location.published >= 0) {
    // Requests then wait for its next version.
    if (is_job_alive()) return;
    options_.log.warn("the job has gone, and left no checkpoint to serve");
    offer({});
  }
  repeat_offer();
  if (!latest) return;
  const std::string identity = identity_of(*latest);
  if (std::exchange(latest_checkpoint_, identity) != identity) offer_latest_whole();
}

// The run is not ours, so a damaged checkpoint stays where it is.
void RunFollower::offer_latest_whole() {
  const RunFiles run{options_.folder};
  std::vector<Path> folders = ps::list_checkpoints(run.checkpoints());
  const std::optional<Path> best = best_checkpoint(run);
  std::ranges::stable_partition(folders, [&](const Path& folder) { return folder == best; });
  for (const Path& folder : folders) {
    std::string identity = identity_of(folder);
    if (identity == offered_checkpoint_) return;
    try {
      offer_checkpoint(folder);
      offered_checkpoint_ = std::move(identity);
      failed_loads_ = 0;
      return;
    } catch (const InputError& error) {
      options_.log.warn("cannot serve {}: {}", folder.string(), error.what());
    } catch (const Error& error) {  // An earlier checkpoint would fare no better.
      if (++failed_loads_ % kLoadAttempts != 0) latest_checkpoint_.clear();
      return options_.log.warn("cannot serve {}: {}", folder.string(), error.what());
    }
  }
}

void RunFollower::offer_checkpoint(const Path& folder) {
  const ps::Checkpoint checkpoint(folder);
  const ps::Manifest& manifest = checkpoint.manifest();
  if (std::ranges::none_of(manifest.parameters, &ps::ParameterConfig::is_table)) {
    checkpoint.verify();  // Workers read it only after the offer.
    return offer({{manifest.version, {folder, stamp_of(folder)}}});
  }
  const Path prefix = options_.socket_folder / fmt::format("{}-", ++cluster_count_);
  auto servers = std::make_unique<OwnServers>(folder, options_.servers, options_.host,
                                              options_.encrypt, prefix);
  const auto lease = std::make_shared<char>();
  offer({{manifest.version, graph_on(servers->address(), servers->security()), lease}});
  clusters_.push_back({std::move(servers), lease});
}

}  // namespace shoal::launch
