#pragma once

#include <span>

#include "worker/program/program.h"

namespace shoal {

// A program compiled for one device. It owns its working memory, so only one thread may run it at
// a time, and it does not refer to the program.
class Executable {
 public:
  virtual ~Executable() = default;

  // One row-major buffer for each of the program's inputs and each compiled output, in their order
  // and of their type and shape. Outputs must not overlap anything. Throws IndexError.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) = 0;
};

}  // namespace shoal
