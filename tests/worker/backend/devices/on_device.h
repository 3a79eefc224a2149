#pragma once

#include <gmock/gmock.h>

#include "tests/worker/backend/devices/simulated_gpu.h"

namespace shoal::testing {

// Runs a test on the simulated GPU and on a real one. The second is skipped where there is none.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (is_simulated()) return;
    const DeviceList gpus = list_devices(DeviceKind::kGpu);
    if (gpus.descriptions.empty()) GTEST_SKIP() << "no GPU: " << gpus.why_none;
  }

  static bool is_simulated() { return GetParam() == "Simulated"; }
  static Context open(Precision precision = Precision::kFloat32) {
    return is_simulated() ? simulated_gpu(precision)
                          : open_context({{DeviceKind::kGpu}, precision, 4});
  }
};

}  // namespace shoal::testing
