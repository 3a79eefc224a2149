#pragma once

#include "launch/init/target.h"

namespace shoal::init {

// Throws InputError if a file has a row of totals, as a spreadsheet's often has.
void refuse_totals(const LabelTally& labels);

// Of a class with one row among many, and of an amount far beyond all others.
void warn_of_odd_labels(const LabelTally& labels, const Target& target, const Log& log);

}  // namespace shoal::init
