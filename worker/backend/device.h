#pragma once

#include <map>
#include <memory>

#include "worker/backend/executable.h"

namespace shoal {

// Bytes on a device, at an address that the host must not read.
using DeviceMemory = std::shared_ptr<std::byte>;
inline constexpr size_t kDeviceAlignment = 256;

// The inputs and outputs of a program that stay on the device: aligned addresses, by index. `run`
// ignores the host buffers that it is given for these. No two may overlap.
struct Residents {
  std::map<size_t, void*> inputs;
  std::map<size_t, void*> outputs;
};

// An accelerator with memory of its own. Calls take effect in order, and are for one thread at a
// time. They throw Error when the device fails or its memory is full. Executables and memory may
// outlive it.
class Device {
 public:
  virtual ~Device() = default;

  // Such as "gpu:0 (NVIDIA H100, 80 GiB)".
  virtual std::string description() const = 0;

  virtual std::unique_ptr<Executable> compile(const Program& program,
                                              const std::vector<Value>& outputs,
                                              const Residents& residents) = 0;

  // Filled with zeros.
  virtual DeviceMemory allocate(size_t bytes) = 0;
  // Either address may be on the host. Returns when the bytes have arrived.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
};

}  // namespace shoal
