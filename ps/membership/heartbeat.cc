#include "ps/membership/heartbeat.h"

#include "common/error.h"
#include "ps/protocol/role.h"

namespace shoal::ps {
namespace {

// A coordinator that has closed its connection is restarted at once, or its job is over.
constexpr std::chrono::milliseconds kRestartPatience = std::chrono::seconds(30);
// Whatever the job's timeout, its supervisor must have had time to name a silent coordinator.
constexpr std::chrono::milliseconds kLeastPatience = std::chrono::seconds(5);

}  // namespace

Message Heartbeat::beat(Pulse pulse, net::Time now) {
  const auto timeout = std::max(options_.timeout, kLeastPatience);
  auto patience = is_cut_off_ ? std::min(timeout, kRestartPatience) : timeout;
  const bool is_draining = options_.is_draining && options_.is_draining();
  if (is_cut_off_ && is_draining && !options_.who.is_supervised()) patience = kLeastPatience;
  if (unanswered_ > 1 && options_.is_job_over && options_.is_job_over()) view_.dismisses = true;
  if (unanswered_ > patience / kPulseInterval) {
    throw TimeoutError("nothing has come from the coordinator at {} for {} s",
                       options_.coordinator_address, in_seconds(patience));
  }
  ++unanswered_;
  next_ = now + kPulseInterval;
  pulse.who = options_.who;
  pulse.job = job_;
  pulse.slot = slot_;
  pulse.sequence = ++sequence_;
  pulse.planned = planned_;
  pulse.is_draining = is_draining;
  if (options_.resident_bytes && slot_ == 0) pulse.gauges.memory_bytes = options_.resident_bytes();
  return {.peer = options_.coordinator_address,
          .body = Notice{Notice::Kind::kPulse},
          .data = {frame_of(to_text(pulse))}};
}

void Heartbeat::take(const Message& message) {
  if (const auto* failure = std::get_if<Failure>(&message.body)) {
    throw_failure(*failure, "the coordinator");
  }
  is_cut_off_ = message.is<Disconnected>();
  if (!message.is<Notice>()) return;
  unanswered_ = 0;
  View news = from_text<View>(text_of(message));
  if (job_ == 0) job_ = news.job;
  if (news.epoch < view_.epoch) return;
  if (news.epoch > view_.epoch) {
    view_ = {.epoch = news.epoch, .dismisses = view_.dismisses};
    hasten();
  }
  if (news.plan && !view_.plan) {
    view_.plan = std::move(news.plan);
    planned_ = view_.epoch;
  }
  if (!news.seed.empty()) view_.seed = std::move(news.seed);
  view_.pauses |= news.pauses;
  view_.stops |= news.stops;
  view_.dismisses |= news.dismisses;
}

}  // namespace shoal::ps
