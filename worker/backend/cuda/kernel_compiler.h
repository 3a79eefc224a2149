#pragma once

#include <span>
#include <string>

namespace shoal::cuda {

// Machine code for a compute capability such as 90, with the kernels named as by gpu::kernel_name.
// Needs no device. Any thread may call it. Throws Error with the compiler's messages.
std::string compile_kernels(std::span<const std::string> definitions, int capability);

}  // namespace shoal::cuda
