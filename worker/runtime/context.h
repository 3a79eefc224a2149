#pragma once

#include <memory>

#include "worker/backend/executable.h"

namespace shoal {

// Where programs run. A plain value.
struct Context {
  int threads = 1;
};

// Throws InputError for a program that the device cannot run.
std::unique_ptr<Executable> compile(const Program& program, const std::vector<Value>& outputs,
                                    const Context& context);

// Computes a value that depends on no input.
Tensor evaluate_constant(Value value);

}  // namespace shoal
