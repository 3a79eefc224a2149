#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shoal {

enum class DeviceKind : uint8_t { kCpu, kGpu, kAscend, kAuto };

// A device as a user names it.
struct DeviceName {
  DeviceKind kind = DeviceKind::kCpu;
  std::optional<int> id;
};

// Such as "GPU:1". Throws InputError listing the valid names.
DeviceName parse_device_name(std::string_view text);

std::string format_as(const DeviceName& name);

}  // namespace shoal
