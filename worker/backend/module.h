#pragma once

#include <string>
#include <vector>

#include "worker/backend/device.h"
#include "worker/backend/precision.h"

namespace shoal {

// A kind of device whose libraries are loaded on demand, so that the command starts without them.
class DeviceModule {
 public:
  virtual ~DeviceModule() = default;

  // A description of each device, by id. Throws Error with the reason if there is none.
  virtual std::vector<std::string> list() const = 0;
  // `threads` are the host's, for copies.
  virtual std::unique_ptr<Device> open(int id, Precision precision, int threads) const = 0;
};

// A module's one export. The caller owns the result.
extern "C" [[gnu::visibility("default")]] DeviceModule* shoal_device_module();

}  // namespace shoal
