#include "worker/backend/gpu/device_code.h"

#include <fmt/format.h>

namespace shoal::gpu {

std::vector<SourceFile> device_headers() {
  return {
#include "worker/backend/gpu/device_headers.inc"
  };
}

std::string kernel_source(std::span<const std::string> definitions) {
  std::string source = "#include \"worker/backend/gpu/device_code/kernel_library.h\"\n";
  source += "namespace shoal::gpu {\n";
  for (size_t i = 0; i < definitions.size(); ++i) {
    source += fmt::format("extern \"C\" __global__ void __launch_bounds__(kBlockThreads) {}{}\n",
                          kernel_name(i), definitions[i]);
  }
  return source + "}\n";
}

std::string kernel_name(size_t index) { return fmt::format("shoal_kernel_{}", index); }

}  // namespace shoal::gpu
