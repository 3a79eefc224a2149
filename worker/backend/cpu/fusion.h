#pragma once

#include <map>

#include "worker/program/program.h"

namespace shoal::cpu {

// Which instructions share a step with which.
struct Fusion {
  // Computed inside the step of a later instruction, and never stored.
  std::vector<bool> is_inlined;
  // By its last instruction: a product, then the ops that it applies to its result.
  std::map<ValueId, std::vector<ValueId>> products;
};

// `uses` is the program's count for `outputs`.
Fusion choose_fusion(const Program& program, const std::vector<Value>& outputs,
                     const std::vector<int>& uses);

}  // namespace shoal::cpu
