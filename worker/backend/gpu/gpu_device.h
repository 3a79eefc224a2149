#pragma once

#include "worker/backend/device.h"
#include "worker/backend/gpu/runner.h"

namespace shoal::gpu {

std::unique_ptr<Device> make_device(std::shared_ptr<Driver> driver, Precision precision,
                                    const RunnerOptions& options);

}  // namespace shoal::gpu
