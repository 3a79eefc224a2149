#pragma once

#include "trainer/data/data_index.h"
#include "trainer/data/dataset.h"

namespace shoal::data {

// Reads every row once, writes the cache's offsets and spool in `index.folder`, and fills in the
// rest of an index from `identify`. Throws InputError or IoError.
void run_pre_pass(const DataRequest& request, DataIndex& index, const Log& log);

}  // namespace shoal::data
