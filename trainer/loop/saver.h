#pragma once

#include <future>

#include "ps/client/client.h"
#include "trainer/loop/step_loop.h"
#include "trainer/loop/worker_state.h"

namespace shoal {

// Worker 0's checkpoints, which are written while training goes on. Calls throw the
// error of a save that has failed.
class Saver {
 public:
  Saver(const WorkerState& state, ps::Client& client) : state_(state), client_(client) {}

  // Saves the current step, after waiting for the save before.
  void start(const StepLoop& loop);
  // Saves the current step as the best, and removes the checkpoint that was kept only as the best.
  void save_best(const StepLoop& loop, int64_t beaten_step);
  // Whether the current step has a checkpoint, or will have.
  bool has_current_step() const {
    return state_.progress.step == started_step_.value_or(state_.start.saved_step);
  }
  // Completes a save that the servers have written, without waiting.
  void poll() { complete(false); }
  // The running save's folder, once it is complete. Nothing if none is running.
  std::optional<Path> finish();
  // The same for a job that has failed, so its own failure is only logged.
  void finish_after_failure();

 private:
  std::optional<Path> complete(bool wait);

  const WorkerState& state_;
  ps::Client& client_;
  std::optional<int64_t> started_step_;
  int64_t best_step_ = 0;      // As the latest save has it.
  std::future<void> removal_;  // Of old checkpoints, which takes most of a second for a gigabyte.
};

}  // namespace shoal
