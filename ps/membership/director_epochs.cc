#include <algorithm>

#include "common/wording.h"
#include "ps/membership/director.h"
#include "ps/membership/planner.h"

namespace shoal::ps {
namespace {

using Kind = Identity::Role;

// How long a server's replacement is waited for when the job could go on without it. Otherwise the
// shards would be divided anew twice.
constexpr int64_t kGraceSweeps = 3;
constexpr int64_t kShortestRest = std::chrono::seconds(1) / kPulseInterval;
constexpr int64_t kLongestRest = std::chrono::minutes(5) / kPulseInterval;

bool has_part(const Plan& plan, const std::string& name) {
  return std::ranges::count(plan.workers, name) + std::ranges::count(plan.servers, name) +
             std::ranges::count(plan.primaries, name, &Post::server) +
             std::ranges::count(plan.mirrors, name, &Post::server) >
         0;
}

Survey::Server survey_of(const Member& member, bool stays) {
  Survey::Server server{member.name, member.who.host, stays};
  for (const auto& [slot, line] : member.lines) {
    server.slots[slot] = {line.pulse.address, line.pulse.copy};
  }
  return server;
}

}  // namespace

void Director::advance(net::Time now) {
  if (view_.plan && !state_.end) watch_epoch();
  if (!view_.plan && !state_.end) try_to_plan(now);
}

void Director::watch_epoch() {
  const std::optional<TermEnd> end = agreed_end();
  if (end && end != TermEnd::kPaused) {
    state_.end = end;
    save();
    sweeps_ = 0;
    has_news_ = true;
    if (options_.on_end) options_.on_end(*end);
    return;
  }
  if (is_disturbed() || end) return begin_epoch();
  tend_seed();
  if (!is_seeding_ && view_.plan->is_final && std::exchange(has_copied_, false) &&
      !view_.plan->mirrors.empty()) {
    options_.log.info("every shard has a backup");
  }
  dismiss_drained();
  const auto drains = [&](const std::string& name) { return members_.find(name)->is_draining(); };
  const std::vector<std::string> workers =
      options_.is_elastic ? members_.staying(Kind::kWorker) : view_.plan->workers;
  const bool stops = must_stop() || std::ranges::any_of(workers, drains);
  if (stops && !std::exchange(view_.stops, true)) has_news_ = true;
  if (!view_.stops && !view_.pauses && wants_change()) has_news_ = view_.pauses = true;
}

bool Director::is_disturbed() {
  bool is_disturbed = false;
  for (const Member& member : members_.all()) {
    const auto has_trouble = [&](const auto& entry) {
      return entry.second.pulse.epoch == state_.epoch && !entry.second.pulse.trouble.empty();
    };
    const auto line = std::ranges::find_if(member.lines, has_trouble);
    if ((!member.is_lost() && line == member.lines.end()) || !has_part(*view_.plan, member.name)) {
      continue;
    }
    is_disturbed = true;
    if (member.is_lost()) {
      has_lost_member_ = true;
    } else {
      trouble_ = fmt::format("{}: {}", member.name, line->second.pulse.trouble);
    }
  }
  return is_disturbed;
}

std::optional<TermEnd> Director::agreed_end() const {
  std::optional<TermEnd> end;
  for (const std::string& name : view_.plan->workers) {
    const Pulse& pulse = members_.find(name)->lines.at(0).pulse;
    if (pulse.epoch != state_.epoch || !pulse.end) return std::nullopt;
    end = std::min(end.value_or(*pulse.end), *pulse.end);
  }
  return end;
}

bool Director::wants_change() const {
  const Plan& plan = *view_.plan;
  return options_.is_elastic && (members_.staying(Kind::kWorker) != plan.workers ||
                                 members_.staying(Kind::kServer) != plan.servers ||
                                 (!plan.is_final && !is_seeding_ && rest_sweeps_ == 0));
}

void Director::tend_seed() {
  if (!is_seeding_) return;
  const Plan& plan = *view_.plan;
  if (view_.seed.empty()) {
    const auto has_written = [&](const Post& post) {
      return pulse_of(post) != nullptr && pulse_of(post)->seed_version;
    };
    if (!std::ranges::all_of(plan.primaries, has_written)) return;
    view_.seed = folder_.commit_seed(*pulse_of(plan.primaries[0])->seed_version);
    has_news_ = true;
  } else if (std::ranges::all_of(plan.mirrors, [&](const Post& post) { return is_whole(post); })) {
    is_seeding_ = false;
    last_rest_sweeps_ = 0;
    folder_.remove_seeds();
  }
}

void Director::dismiss_drained() {
  for (Member& member : members_.all()) {
    if (!member.is_present() || !member.is_draining() || has_part(*view_.plan, member.name))
      continue;
    options_.log.info("{} has left", member.name);
    has_news_ = member.is_dismissed = true;
    save();
  }
}

void Director::begin_epoch() {
  view_ = {.epoch = ++state_.epoch};
  running_.reset();
  sweeps_ = 0;
  has_named_wait_ = false;
  has_news_ = true;
  save();
}

// A worker's replacement is always waited for, because the number of workers decides the rounding.
std::vector<std::string> Director::awaited() const {
  std::vector<std::string> names;
  const auto was_needed = [&](const Member& it) {
    return !it.is_lost() && has_part(state_.plan, it.name);
  };
  for (const Member& member : members_.all()) {
    if (member.is_dismissed || member.has_reached(state_.epoch)) continue;
    if (member.who.is_supervised() || member.is_present() || was_needed(member))
      names.push_back(member.name);
  }
  if (names.empty() && members_.staying(Kind::kWorker).empty()) names.emplace_back("a worker");
  if (names.empty() && options_.servers > 0 && members_.staying(Kind::kServer).empty()) {
    names.emplace_back("a server");
  }
  return names;
}

void Director::try_to_plan(net::Time now) {
  const std::vector<std::string> missing = awaited();
  const auto is_lost_server = [&](const std::string& name) {
    const Member* member = members_.find(name);
    return member != nullptr && !member->is_worker() && member->is_lost();
  };
  const std::vector<std::string> staying = members_.staying(Kind::kServer);
  Survey survey{.epoch = state_.epoch,
                // A signal to the whole job also drains each worker, which would change the bits.
                .workers = members_.staying(Kind::kWorker, /*may_drain=*/!must_stop()),
                .replicas = options_.replicas,
                .is_stale = options_.is_stale,
                .may_copy = rest_sweeps_ == 0 && !has_copy_failed()};
  note_wait(missing);
  if (!missing.empty() && (sweeps_ < kGraceSweeps || staying.empty() || survey.workers.empty() ||
                           !std::ranges::all_of(missing, is_lost_server))) {
    return;
  }
  survey.checkpoint_step = folder_.checkpoint_step();
  for (const Member& member : members_.all()) {
    if (member.is_worker() || !member.is_present()) continue;
    survey.servers.push_back(survey_of(member, std::ranges::count(staying, member.name) > 0));
  }
  Plan plan = make_plan(survey, state_.plan);
  // A server that is only cut off may still come back with what would otherwise be lost.
  if (!missing.empty() && !plan.ledger) return;

  count_setback(plan.ledger ? plan.ledger->step() : survey.checkpoint_step);
  announce(plan);
  folder_.remove_seeds();
  is_seeding_ = std::ranges::any_of(plan.mirrors, &Post::is_fresh);
  if (is_seeding_) {
    has_copied_ = true;
    plan.seed_files = folder_.begin_seed(state_.epoch, static_cast<int>(plan.primaries.size()));
  }
  members_.forget_lost();
  state_.plan = plan;
  state_.plan.catch_up.clear();
  save();
  running_.emplace(plan.welcome());
  view_.plan = std::move(plan);
  has_news_ = true;
  for (Message& message : std::exchange(early_clients_, {})) handle(std::move(message), now);
}

// Nobody starts a process in place of one that joined.
void Director::note_wait(const std::vector<std::string>& missing) {
  if (missing.size() != 1 || members_.find(missing[0]) != nullptr) return;
  if (must_stop()) {
    throw Error("no checkpoint can be saved without {}. The earlier ones are kept", missing[0]);
  }
  if (std::exchange(has_named_wait_, true)) return;
  options_.log.warn("the job needs {}, and waits for one to join", missing[0]);
}

bool Director::is_trouble_unexplained() const {
  const auto has_left = [&](const Member& member) {
    return member.is_lost() && has_part(state_.plan, member.name);
  };
  return !trouble_.empty() && !has_lost_member_ && std::ranges::none_of(members_.all(), has_left);
}

// A lost process is its supervisor's to count.
void Director::count_setback(int64_t step) {
  if (step > best_step_) setbacks_ = 0;
  best_step_ = std::max(best_step_, step);
  if (has_copy_failed()) {
    rest_sweeps_ = last_rest_sweeps_ =
        std::clamp(2 * last_rest_sweeps_, kShortestRest, kLongestRest);
    options_.log.warn("{}; shards are copied again in {} s", trouble_,
                      rest_sweeps_ / kShortestRest);
  } else if (is_trouble_unexplained()) {
    if (++setbacks_ > options_.setbacks) throw Error(trouble_);
    options_.log.warn("{}; trying again", trouble_);
  }
  trouble_.clear();
  has_lost_member_ = false;
}

void Director::announce(const Plan& plan) {
  if (plan.is_first) return;
  for (const Member& member : members_.all()) {
    if (!member.who.is_supervised() && member.is_lost() && has_part(state_.plan, member.name)) {
      options_.log.warn("{} {}", member.name,
                        member.is_silent ? "sends no heartbeat" : "has closed its connection");
    }
  }
  const std::string size = fmt::format("{} and {}", counted(plan.workers.size(), "worker"),
                                       counted(plan.servers.size(), "server"));
  if (plan.ledger)
    return options_.log.info("going on from step {} with {}", plan.ledger->step(), size);
  ++state_.rollbacks;
  if (const std::optional<int64_t> step = folder_.prepare_rollback(options_.log)) {
    return options_.log.warn("going back to the checkpoint of step {}, with {}", *step, size);
  }
  options_.log.warn(
      "going back to the start, with {}. With output.checkpoint_every or cluster.replicas, less is "
      "repeated",
      size);
}

void Director::save() {
  state_.members = members_.entries();
  folder_.save(state_);
}

}  // namespace shoal::ps
