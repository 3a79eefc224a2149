#pragma once

#include "trainer/job.h"
#include "trainer/model/batch_probe.h"

namespace shoal {

// The labels that `loss` needs for the graph's first output. Throws InputError if that output does
// not suit it.
LabelType label_type(Loss loss, const Graph& graph, const BatchProbe& probe);

// The sum over `rows` rows of each one's loss, as a scalar. A row with several outputs counts
// their mean. With Loss::kGraph, `output` is the rows' losses or their mean, and `labels` is
// unused.
Value total_loss(Loss loss, Value output, Value labels, int64_t rows);

}  // namespace shoal
