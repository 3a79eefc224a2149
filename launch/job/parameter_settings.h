#pragma once

#include "launch/job/value.h"
#include "trainer/job.h"

namespace shoal::launch {

// The parts of a job file that say how parameters are kept and updated. All throw InputError.

OptimizerConfig read_optimizer(const Value& table);
RateSchedule read_schedule(const Value& table);
// One [parameters."PATTERN"] table.
ParameterOverride read_parameter(const Value& table);

}  // namespace shoal::launch
