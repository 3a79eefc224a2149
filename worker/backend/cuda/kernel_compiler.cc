#include "worker/backend/cuda/kernel_compiler.h"

#include <nvrtc.h>

#include <array>
#include <memory>

#include "common/error.h"
#include "worker/backend/gpu/device_code.h"

namespace shoal::cuda {
namespace {

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) throw Error("NVRTC failed: {}", nvrtcGetErrorString(status));
}

}  // namespace

std::string compile_kernels(std::span<const std::string> definitions, int capability) {
  std::vector<const char*> names = {"cstdint", "cmath", "type_traits"};
  std::vector<const char*> texts(names.size(),
                                 "#include \"worker/backend/gpu/device_code/std_subset.h\"\n");
  for (const gpu::SourceFile& header : gpu::device_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, gpu::kernel_source(definitions).c_str(), "kernels.cu",
                                 static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const std::string target = fmt::format("--gpu-architecture=sm_{}", capability);
  // With no fused multiply-adds, a value has the same bits in every kernel that works it out. The
  // gradient of a maximum compares them.
  const std::array options = {target.c_str(), "--std=c++20", "--fmad=false",
                              "--device-as-default-execution-space", "--no-source-include"};
  size_t size = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check_nvrtc(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check_nvrtc(nvrtcGetProgramLog(program, log.data()));
    throw Error("cannot compile kernels for sm_{}: {}", capability, log.c_str());
  }
  check_nvrtc(nvrtcGetCUBINSize(program, &size));
  std::string code(size, '\0');
  check_nvrtc(nvrtcGetCUBIN(program, code.data()));
  return code;
}

}  // namespace shoal::cuda
