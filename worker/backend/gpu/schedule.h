#pragma once

#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {

// Sets the lifetimes of the buffers that `steps` use, and the places of those in the arena. Returns
// its size. Steps that share bytes cannot overlap in time, so the smallest buffers keep theirs to
// themselves, up to `spare_bytes` in all.
size_t lay_out_arena(std::vector<Buffer>& buffers, std::span<const Step> steps, size_t spare_bytes);

// For each step, the fewest earlier ones that it must wait for so that all give the result of
// running in order. The arena has been laid out.
std::vector<std::vector<int>> find_dependencies(std::span<const Buffer> buffers,
                                                std::span<const Step> steps);

}  // namespace shoal::gpu
