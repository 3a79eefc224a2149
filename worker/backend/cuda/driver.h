#pragma once

#include "worker/backend/gpu/driver.h"

namespace shoal::cuda {

// Throws Error with the reason if there is none.
std::vector<std::string> list_devices();

// `threads` compile kernels.
std::shared_ptr<gpu::Driver> open_driver(int device, int threads);

}  // namespace shoal::cuda
