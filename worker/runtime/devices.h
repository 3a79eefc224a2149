#pragma once

#include <string>
#include <vector>

#include "worker/backend/ort/settings.h"
#include "worker/backend/precision.h"
#include "worker/runtime/context.h"
#include "worker/runtime/device_name.h"

namespace shoal {

// The devices of one kind, or of one provider, on this host.
struct DeviceList {
  std::vector<std::string> descriptions;  // By id.
  std::string why_none;
};

// For any name but auto. The first call for a kind may load its libraries.
DeviceList list_devices(const DeviceName& name, const OrtSettings& ort = {});

// The providers that the named library was built with. Throws Error if it cannot be used.
std::vector<DeviceName> list_providers(const OrtSettings& ort);

struct DeviceRequest {
  DeviceName name;
  Precision precision = Precision::kFloat32;
  int threads = 1;
  int rank_on_host = 0;  // Picks the device when the name has no id. Ranks share when they must.
  OrtSettings ort;
  CpuOpsObserver on_cpu_ops;  // May be empty.
};

// The device that a request comes down to, with its id. Both throw InputError, with the reason, if
// it is not there.
DeviceName find_device(const DeviceName& name, int rank_on_host = 0, const OrtSettings& ort = {});
Context open_context(const DeviceRequest& request);

}  // namespace shoal
