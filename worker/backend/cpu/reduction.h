#pragma once

#include "worker/backend/cpu/plan.h"

namespace shoal::cpu {

// Adds the steps of a kReduce op and returns its result.
View add_reduction(Plan& plan, const Instruction& instruction, View input);

}  // namespace shoal::cpu
