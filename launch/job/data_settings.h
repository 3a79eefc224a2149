#pragma once

#include "launch/job/folders.h"
#include "launch/job/value.h"
#include "trainer/data/data_config.h"

namespace shoal::launch {

// The [data] table of a job file, less what `read_losses` reads. Throws InputError.
DataConfig read_data(const Value& table, const Folders& folders);

}  // namespace shoal::launch
