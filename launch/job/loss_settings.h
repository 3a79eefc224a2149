#pragma once

#include "launch/job/value.h"
#include "trainer/job.h"

namespace shoal::launch {

// These two throw InputError.

// [[train.losses]], or the one loss that train.loss gives. The keys of [model] and [data] are the
// defaults of each.
std::vector<LossConfig> read_losses(const Value& model, const Value& data, const Value& train);

// `job` must have its data and losses.
EarlyStopping read_early_stopping(const Value& table, const Job& job);

}  // namespace shoal::launch
