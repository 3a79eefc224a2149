#include "worker/backend/module.h"

#include "worker/backend/cuda/driver.h"
#include "worker/backend/gpu/gpu_device.h"

namespace shoal {
namespace {

class CudaModule final : public DeviceModule {
 public:
  std::vector<std::string> list() const override { return cuda::list_devices(); }

  std::unique_ptr<Device> open(int id, Precision precision, int threads) const override {
    return gpu::make_device(cuda::open_driver(id, threads), precision, {.threads = threads});
  }
};

}  // namespace

DeviceModule* shoal_device_module() { return new CudaModule; }

}  // namespace shoal
