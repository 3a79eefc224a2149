#pragma once

#include <chrono>

#include "launch/commands/devices.h"
#include "launch/commands/model_flags.h"
#include "worker/import/model.h"
#include "worker/runtime/context.h"

namespace shoal::launch {

// Throws InputError for a shape that is not NAME=SIZE,SIZE.
ImportOptions import_options(const ModelFlags& flags, std::vector<std::string> fetch = {});

// The part of `graph` that the --fetch names need, or with none, that its outputs need. Throws
// InputError for a name that is unknown or given twice.
Graph fetched_part(Graph graph, const std::vector<std::string>& fetch);

// Throws InputError if writing `output` would replace one of the files being read.
void require_other_file(const Path& output, const std::vector<Path>& inputs);

// The device that the flags name, with all the cores that this process may use. Throws InputError.
Context context_for(const DeviceFlags& flags,
                    CpuOpsObserver on_cpu_ops = log_cpu_ops(Log::to_stderr()));

// Of a --timeout, rounded up.
std::chrono::milliseconds timeout_of(double seconds);

// Those of the affinity mask, limited by the control group's quota.
int usable_cores();

}  // namespace shoal::launch
