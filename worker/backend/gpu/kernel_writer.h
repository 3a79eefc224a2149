#pragma once

#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {

// Replaces each loop among the plan's steps by a kernel, or by two where a reduction is shared out
// among blocks. The order of a reduction's operations depends on its shape alone.
void write_kernels(Plan& plan);

}  // namespace shoal::gpu
