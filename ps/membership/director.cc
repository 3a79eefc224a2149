#include "ps/membership/director.h"

#include <fmt/ranges.h>

#include "ps/protocol/transfer.h"

namespace shoal::ps {
namespace {

constexpr size_t kMostEarlyClients = 4096;
// Members that have not hung up by then are not waited for.
constexpr int64_t kFarewellSweeps = 8;
constexpr int kMostCalls = 20;  // One for each pulse.

DirectorState first_state(const DirectorOptions& options) {
  DirectorState state{.job = options.job_id};
  state.members.reserve(options.servers + options.workers);
  for (int number = 0; number < options.servers; ++number) {
    state.members.push_back({{Identity::Role::kServer, number}});
  }
  for (int number = 0; number < options.workers; ++number) {
    state.members.push_back({{Identity::Role::kWorker, number}});
  }
  return state;
}

}  // namespace

Director::Director(DirectorOptions options, LiveFolder folder)
    : options_(std::move(options)),
      folder_(std::move(folder)),
      state_(folder_.load().value_or(first_state(options_))),
      members_(state_.members) {}

Outbox Director::start(net::Time now) {
  next_sweep_ = now + kPulseInterval;
  begin_epoch();
  has_lost_member_ = true;
  if (state_.end && options_.on_end) options_.on_end(*state_.end);
  return flush();
}

Outbox Director::receive(Message message, net::Time now) {
  gauges_.bytes_received += static_cast<int64_t>(data_bytes(message));
  const Message sender = reply(message, Done{});
  try {
    handle(std::move(message), now);
  } catch (const PeerError& error) {
    out_.push_back(reply(sender, to_failure(error)));
  }
  advance(now);
  return flush();
}

void Director::handle(Message message, net::Time now) {
  if (message.is<Disconnected>()) return members_.hang_up(message.peer);
  if (const auto* notice = std::get_if<Notice>(&message.body)) {
    if (notice->kind == Notice::Kind::kPulse) return hear(message);
    if (notice->kind == Notice::Kind::kAskRoster) {
      return out_.push_back(reply(message, Done{}, {frame_of(to_text(roster()))}));
    }
    if (options_.is_elastic)
      return out_.push_back(reply(message, Done{}, {frame_of(options_.job)}));
    return out_.push_back(reply(
        message, Failure{Failure::Kind::kInput,
                         "this job sums its gradients by allreduce, so no process can join it"}));
  }
  const auto* join = std::get_if<Join>(&message.body);
  if (join != nullptr && join->as == Join::As::kServer) {
    return out_.push_back(
        reply(message, Failure{Failure::Kind::kConflict, "this is a job, not a standing cluster"}));
  }
  const bool is_from_client =
      (join != nullptr && join->as == Join::As::kClient) || message.is<Shutdown>();
  if (running_ && (is_from_client || message.epoch == state_.epoch)) {
    std::ranges::move(running_->receive(std::move(message), now), std::back_inserter(out_));
  } else if (is_from_client) {
    if (early_clients_.size() == kMostEarlyClients) early_clients_.pop_front();
    early_clients_.push_back(std::move(message));
  }
}

void Director::hear(const Message& message) {
  auto pulse = from_text<Pulse>(text_of(message));
  if (pulse.job != 0 && pulse.job != state_.job) {
    throw PeerError("the job that this process joined has ended, and another has its address");
  }
  const std::string name = pulse.who.name();
  const int slot = pulse.slot;
  const Members::News news = members_.hear(message.peer, std::move(pulse));
  if (news == Members::News::kOld) return;
  if (news == Members::News::kReplaced) {
    has_lost_member_ = true;
    // The plan's word is for the process that it replaces.
    if (view_.plan && !state_.end) begin_epoch();
  }
  Member& member = *members_.find(name);
  Member::Line& line = member.lines.at(slot);
  if (member.is_on_trial(line)) try_out(member, line);
  pass_on_reports(line.pulse);
  if (!has_news_) send_view(member, line);
}

void Director::try_out(const Member& member, Member::Line& line) {
  const std::string& address = line.pulse.address;
  if (++line.calls > kMostCalls) {
    throw PeerError("{} cannot be reached at {}: choose another address with --listen", member.name,
                    address);
  }
  out_.push_back({.peer = address, .body = Notice{Notice::Kind::kView}});
}

void Director::pass_on_reports(const Pulse& pulse) {
  for (const auto& [topic, bytes] : pulse.reports) {
    if (std::exchange(reports_[topic], bytes) == bytes || !options_.on_report) continue;
    options_.on_report(std::string(bytes.begin(), bytes.end()));
  }
}

void Director::send_view(const Member& member, const Member::Line& line) {
  if (line.is_closed) return;
  View view{.job = state_.job,
            .epoch = view_.epoch,
            .seed = view_.seed,
            .pauses = view_.pauses,
            .stops = view_.stops,
            .dismisses = member.is_dismissed || state_.end};
  if (line.pulse.planned != view_.epoch) view.plan = view_.plan;
  if (view.plan) {
    const std::optional<CopyReport>& copy = line.pulse.copy;
    std::erase_if(view.plan->catch_up,
                  [&](const Decision& it) { return !copy || it.version() < copy->ledger.version; });
  }
  out_.push_back(
      {.peer = line.peer, .body = Notice{Notice::Kind::kView}, .data = {frame_of(to_text(view))}});
}

Outbox Director::tick(net::Time now) {
  next_sweep_ = now + kPulseInterval;
  ++sweeps_;
  if (rest_sweeps_ > 0) --rest_sweeps_;
  for (const Identity& who : members_.sweep(options_.heartbeat_timeout / kPulseInterval)) {
    if (who.is_supervised() && options_.on_silent && !state_.end) options_.on_silent(who);
  }
  advance(now);
  if (!view_.plan && !state_.end && sweeps_ > options_.timeout / kPulseInterval) {
    throw TimeoutError("the coordinator waited {} s for {} to join", in_seconds(options_.timeout),
                       fmt::join(awaited(), ", "));
  }
  if (options_.on_sweep) options_.on_sweep(roster());
  return flush();
}

Outbox Director::stop() {
  is_finished_ = true;
  return {};
}

Outbox Director::flush() {
  if (std::exchange(has_news_, false)) {
    for (const Member& member : members_.all()) {
      for (const auto& [slot, line] : member.lines) send_view(member, line);
    }
  }
  for (const Message& message : out_)
    gauges_.bytes_sent += static_cast<int64_t>(data_bytes(message));
  is_finished_ |= state_.end && (sweeps_ > kFarewellSweeps ||
                                 std::ranges::all_of(members_.all(), &Member::is_lost));
  return std::exchange(out_, {});
}

}  // namespace shoal::ps
