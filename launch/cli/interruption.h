#pragma once

#include <unistd.h>

#include <vector>

#include "launch/process/cleanup.h"
#include "launch/process/signals.h"

namespace shoal::launch {

// A signal then ends the command at once, and takes its half-written `outputs` with it. Call it
// before other threads start.
inline void exit_on_signal(std::vector<Path> outputs = {}) {
  on_stop_signal([outputs = std::move(outputs)](int signal) {
    for (const Path& output : outputs) {
      remove_partial_files((Path(".") / output).parent_path(), ::getpid());
    }
    ::_exit(exit_code_after(signal));
  });
}

}  // namespace shoal::launch
