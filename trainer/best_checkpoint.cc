#include "trainer/best_checkpoint.h"

#include "ps/checkpoint/folder.h"

namespace shoal {

std::optional<Path> best_checkpoint(const RunFiles& run) {
  const std::optional<Path> latest = ps::latest_checkpoint(run.checkpoints());
  if (!latest) return std::nullopt;
  try {
    const int64_t step =
        Progress::from_json(ps::read_manifest(*latest).trainer_state, *latest).best.step;
    return step > 0 ? ps::checkpoint_at(run.checkpoints(), step) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;  // Whoever opens the latest one reports it.
  }
}

std::optional<Path> chosen_checkpoint(const RunFiles& run) {
  const std::optional<Path> best = best_checkpoint(run);
  return best ? best : ps::latest_checkpoint(run.checkpoints());
}

}  // namespace shoal
