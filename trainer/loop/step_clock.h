#pragma once

#include <array>

#include "common/log.h"
#include "ps/client/client.h"
#include "trainer/report/history.h"
#include "worker/backend/op_times.h"
#include "worker/runtime/context.h"

namespace shoal {

// Divides a worker's steps into what it spends them on. For the thread that trains.
class StepClock {
 public:
  enum class Phase : uint8_t { kInput, kPull, kCompute, kPush, kWaiting };

  // The client must outlive this. The timeline may be null.
  StepClock(const ps::Client& client, Timeline* timeline)
      : client_(client), ops_(std::make_shared<OpTimes>(OpTimes{.timeline = timeline})) {}

  // With it, the ops of a step are timed too.
  Context timing(Context context) const;

  // Returns what `work` does. The client's waits within it count as waiting.
  template <typename Work>
  decltype(auto) time(Phase phase, const Work& work) {
    const Lap lap(*this, phase);
    return work();
  }
  void end_step();

  // These two leave out the first step, which compiles the model.
  reporting::StepTimes times() const;
  void report(const Log& log) const;

 private:
  using Clock = Timeline::Clock;

  class Lap {
   public:
    Lap(StepClock& clock, Phase phase) : clock_(clock), phase_(phase) {}
    Lap(const Lap&) = delete;
    Lap& operator=(const Lap&) = delete;
    ~Lap();

   private:
    StepClock& clock_;
    Phase phase_;
    Clock::time_point begin_ = Clock::now();
    Clock::duration waited_before_ = clock_.client_.waited();
  };

  const ps::Client& client_;
  std::shared_ptr<OpTimes> ops_;
  std::array<Clock::duration, 5> phases_{};
  int64_t steps_ = -1;
};

}  // namespace shoal
