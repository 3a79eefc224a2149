#include "trainer/loop/step_clock.h"

#include <fmt/ranges.h>

#include <numeric>

namespace shoal {
namespace {

constexpr std::array kPhaseNames{"input", "pull", "compute", "push", "waiting"};
constexpr size_t kOpsReported = 5;

using Milliseconds = std::chrono::duration<double, std::milli>;

std::string share_text(std::string_view name, Milliseconds part, Milliseconds whole) {
  return fmt::format("{} {:.0f}%", name, 100 * (part / whole));
}

}  // namespace

Context StepClock::timing(Context context) const {
  context.op_times = ops_;
  return context;
}

StepClock::Lap::~Lap() {
  const Clock::time_point end = Clock::now();
  const Clock::duration waited = clock_.client_.waited() - waited_before_;
  const auto index = static_cast<size_t>(phase_);
  clock_.phases_[index] += end - begin_ - waited;
  clock_.phases_[static_cast<size_t>(Phase::kWaiting)] += waited;
  if (Timeline* timeline = clock_.ops_->timeline) {
    timeline->add(kPhaseNames[index], begin_, end,
                  waited.count() > 0
                      ? fmt::format("{:.3f} ms of it waiting", Milliseconds(waited).count())
                      : "");
  }
}

void StepClock::end_step() {
  if (++steps_ > 0) return;
  phases_ = {};
  for (auto& [kind, time] : ops_->by_kind) time = {};
}

reporting::StepTimes StepClock::times() const {
  using Seconds = std::chrono::duration<double>;
  if (steps_ < 1) return {};
  reporting::StepTimes times{.steps = steps_};
  for (size_t i = 0; i < phases_.size(); ++i)
    times.phases[kPhaseNames[i]] = Seconds(phases_[i]).count();
  for (const auto& [kind, time] : ops_->by_kind) times.ops[kind] = Seconds(time).count();
  return times;
}

void StepClock::report(const Log& log) const {
  if (steps_ < 1) return;
  const Milliseconds whole = std::reduce(phases_.begin(), phases_.end());
  std::vector<std::string> shares(phases_.size());
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i] = share_text(kPhaseNames[i], phases_[i], whole);
  log.info("a step of worker 0 took {:.2f} ms: {}", whole.count() / static_cast<double>(steps_),
           fmt::join(shares, ", "));

  std::multimap<Clock::duration, std::string, std::greater<>> costliest;
  for (const auto& [kind, time] : ops_->by_kind) costliest.emplace(time, kind);
  shares.clear();
  for (const auto& [time, kind] : costliest) {
    if (time.count() > 0 && shares.size() < kOpsReported)
      shares.push_back(share_text(kind, time, whole));
  }
  if (!shares.empty()) log.info("its costliest ops: {}", fmt::join(shares, ", "));
}

}  // namespace shoal
