#pragma once

#include <memory>

#include "worker/backend/executable.h"

namespace shoal {

// An accelerator with memory of its own. It and its executables, which may outlive it, are for one
// thread at a time. They throw Error when the device fails or its memory is full.
class Device {
 public:
  virtual ~Device() = default;

  // Such as "gpu:0 (NVIDIA H100, 80 GiB)".
  virtual std::string description() const = 0;

  virtual std::unique_ptr<Executable> compile(const Program& program,
                                              const std::vector<Value>& outputs) = 0;
};

}  // namespace shoal
