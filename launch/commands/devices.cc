#include "launch/commands/devices.h"

#include "worker/runtime/devices.h"

namespace shoal::launch {

void devices_command() {
  for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kGpu, DeviceKind::kAscend}) {
    const DeviceList devices = list_devices(kind);
    for (const std::string& description : devices.descriptions) fmt::print("{}\n", description);
    if (devices.descriptions.empty()) {
      fmt::print("{} is not usable: {}\n", DeviceName{kind}, devices.why_none);
    }
  }
}

}  // namespace shoal::launch
