#pragma once

namespace shoal::launch {

// The hidden subcommand under which `shoal train` starts its processes.
inline constexpr const char* kChildCommand = "train-process";

// Runs the supervisor's task and returns the exit code. Failures go to the supervisor, not stderr.
int child_command();

}  // namespace shoal::launch
