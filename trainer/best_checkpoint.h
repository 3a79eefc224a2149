#pragma once

#include "trainer/run_files.h"

namespace shoal {

// The checkpoint of the best evaluation, if the run stops early and still has it. The latest
// checkpoint says which that is, so there is none while that one is unreadable.
std::optional<Path> best_checkpoint(const RunFiles& run);

// The checkpoint that a run stands for: its best, or else its latest.
std::optional<Path> chosen_checkpoint(const RunFiles& run);

}  // namespace shoal
