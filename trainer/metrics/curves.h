#pragma once

#include "trainer/metrics/auc.h"
#include "trainer/train.h"

namespace shoal {

// Of logits that have both positives and negatives.
ScoreCurves curves_of(AucCounter& logits);

}  // namespace shoal
