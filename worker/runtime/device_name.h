#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "worker/backend/precision.h"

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

// "fp32", "tf32" or "bf16". Throws InputError listing them.
Precision parse_precision(std::string_view text);

}  // namespace shoal
