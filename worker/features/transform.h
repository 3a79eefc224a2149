#pragma once

#include "worker/features/column.h"
#include "worker/features/recipe.h"

namespace shoal {

// Whether the transform learns something from the training rows.
bool needs_fitting(const FeatureSpec& spec);

// The two halves of a Recipe, which documents them.
Tensor make_input(const Feature& feature, const Columns& columns);
Tensor make_labels(const LabelSpec& label, const Columns& columns);

}  // namespace shoal
