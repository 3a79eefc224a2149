#pragma once

#include <span>

#include "worker/program/program.h"

namespace shoal {

// How many leading bytes of each input and output matter in one run. For an input, 0 also serves to
// say that it has not changed since this executable's last run. A device copies no more than these.
struct Extents {
  std::span<const size_t> inputs;
  std::span<const size_t> outputs;
};

// A program compiled for one device. It owns its working memory, so only one thread may run it at
// a time, and it does not refer to the program.
class Executable {
 public:
  virtual ~Executable() = default;

  // One row-major buffer for each of the program's inputs and each compiled output, in their order
  // and of their type and shape. Outputs must not overlap anything. Throws IndexError.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) = 0;
  virtual void run_within(const Extents& /*extents*/, std::span<const void* const> inputs,
                          std::span<void* const> outputs) {
    run(inputs, outputs);
  }
  // Of the buffers that it keeps between its steps. 0 if it cannot tell.
  virtual size_t working_bytes() const { return 0; }
};

}  // namespace shoal
