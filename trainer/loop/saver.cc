#include "trainer/loop/saver.h"

#include "ps/checkpoint/folder.h"

namespace shoal {

void Saver::start(const StepLoop& loop) {
  finish();
  started_step_ = state_.progress.step;
  best_step_ = state_.progress.best.step;
  client_.start_save(state_.progress.step, state_.run.checkpoints(),
                     trainer_state(state_.progress, state_.dataset.recipe()),
                     state_.job.output.incremental_checkpoints, loop.copy_kept_parameters());
}

std::optional<Path> Saver::finish() {
  std::optional<Path> saved = complete(true);
  if (removal_.valid()) removal_.get();
  return saved;
}

// It waits, so that no record of the best step can outlive a save that failed.
void Saver::save_best(const StepLoop& loop, int64_t beaten_step) {
  start(loop);
  finish();
  const std::optional<int64_t> every = state_.job.output.checkpoint_every;
  if (beaten_step == 0 || (every && beaten_step % *every == 0)) return;
  removal_ =
      std::async(std::launch::async, ps::remove_checkpoint, state_.run.checkpoints(), beaten_step);
}

void Saver::finish_after_failure() {
  try {
    finish();
  } catch (const Error& error) {
    state_.options.log.warn("the last checkpoint was not saved: {}", error.what());
  }
}

std::optional<Path> Saver::complete(bool wait) {
  std::optional<Path> saved = client_.finish_save(wait);
  if (const auto count = state_.job.output.keep_checkpoints; count && saved) {
    removal_ = std::async(std::launch::async, ps::keep_latest_checkpoints, state_.run.checkpoints(),
                          *count, best_step_ > 0 ? std::optional(best_step_) : std::nullopt);
  }
  return saved;
}

}  // namespace shoal
