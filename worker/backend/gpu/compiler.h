#pragma once

#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {

// A plan, and the buffer that holds each input and output, row-major. It is -1 for an input that
// nothing reads.
struct Compiled {
  Plan plan;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// Fuses the program into loops and products. Needs no device. Throws InputError.
Compiled compile(const Program& program, const std::vector<Value>& outputs, Precision precision);

}  // namespace shoal::gpu
