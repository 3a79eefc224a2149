#pragma once

#include "launch/job/job_source.h"
#include "trainer/job.h"

namespace shoal::launch {

// Both throw InputError. That of `parse_job` names the file and line or the flag, then the key and
// the cause. It opens none of the files that the job names.
JobSource read_job_source(const std::string& path, std::vector<Setting> settings);
Job parse_job(const JobSource& source);

}  // namespace shoal::launch
