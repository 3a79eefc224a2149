#pragma once

#include "worker/runtime/devices.h"

namespace shoal::testing {

// The GPU back end on a driver that uses the host. The real kernels are built by the C++ compiler
// and run thread by thread. Buffers share bytes wherever they can, and of the steps that a recorded
// run allows next, the latest goes first, so a missing dependency gives a wrong result.
Context simulated_gpu(Precision precision = Precision::kFloat32);

}  // namespace shoal::testing
