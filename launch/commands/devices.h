#pragma once

#include <string>

namespace shoal::launch {

// --device and --precision, as typed.
struct DeviceFlags {
  std::string device = "cpu";
  std::string precision = "fp32";
};

// `shoal devices`: a line for each usable device, and one with the reason for each kind without
// any.
void devices_command();

}  // namespace shoal::launch
