#pragma once

#include "launch/cluster/conductor.h"

namespace shoal::launch {

// `shoal train --dry-run`: checks the job in this process and prints what it would need. Throws
// what a real run would. Call it before any thread starts.
void dry_run(JobPlan plan);

}  // namespace shoal::launch
