#pragma once

#include "launch/job/job_source.h"
#include "launch/job/value.h"

namespace shoal::launch {

// The job file's top table, with the settings applied. Throws InputError for wrong syntax.
Value parse_document(const JobSource& source);

}  // namespace shoal::launch
