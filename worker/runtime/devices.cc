#include "worker/runtime/devices.h"

#include <fmt/ranges.h>

#include "common/module.h"
#include "worker/backend/ort/module.h"

namespace shoal {
namespace {

template <typename Module>
std::unique_ptr<Module> load_module(const char* file, const char* entry, const char* remedy) {
  if (const Path path = module_path(file); !std::filesystem::exists(path)) {
    throw Error("{} is missing: {}", path.string(), remedy);
  }
  return std::unique_ptr<Module>(reinterpret_cast<Module* (*)()>(find_in_module(file, entry))());
}

std::unique_ptr<OrtModule> ort_module(const OrtSettings& ort) {
  if (ort.library.empty()) {
    throw Error(
        "no ONNX Runtime library is named by --ort-library, cluster.ort_library or "
        "SHOAL_ORT_LIBRARY");
  }
  return load_module<OrtModule>("libshoal_ort.so", "shoal_ort_module",
                                "in a checkout, ./dev build makes it");
}

std::unique_ptr<DeviceModule> module_for(DeviceName name, const OrtSettings& ort,
                                         const CpuOpsObserver& on_cpu_ops = {}) {
  if (name.kind == DeviceKind::kGpu) {
    return load_module<DeviceModule>(
        "libshoal_cuda.so", "shoal_device_module",
        "./dev build and ./dev package make it where CUDA 13 and cuDNN 9 are installed");
  }
  name.id.reset();
  const std::unique_ptr<OrtModule> module = ort_module(ort);
  for (const std::string& provider : module->providers(ort.library)) {
    if (provider_device(provider) == name) {
      return module->provider(provider, format_as(name), ort, on_cpu_ops);
    }
  }
  throw Error("{} has no {} provider, only {}", ort.library,
              name.kind == DeviceKind::kAscend ? "CANN" : "such",
              fmt::join(list_providers(ort), ", "));
}

DeviceName best_device(const OrtSettings& ort) {
  for (const DeviceKind kind : {DeviceKind::kGpu, DeviceKind::kAscend}) {
    if (!list_devices({kind}, ort).descriptions.empty()) return {kind};
  }
  return {DeviceKind::kCpu};
}

}  // namespace

DeviceList list_devices(const DeviceName& name, const OrtSettings& ort) {
  if (name.kind == DeviceKind::kCpu) return {{"cpu"}};
  try {
    return {module_for(name, ort)->list()};
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

std::vector<DeviceName> list_providers(const OrtSettings& ort) {
  const std::vector<std::string> providers = ort_module(ort)->providers(ort.library);
  std::vector<DeviceName> names(providers.size());
  std::ranges::transform(providers, names.begin(), provider_device);
  return names;
}

DeviceName find_device(const DeviceName& name, int rank_on_host, const OrtSettings& ort) {
  DeviceName found = name.kind == DeviceKind::kAuto ? best_device(ort) : name;
  const DeviceList devices = list_devices(found, ort);
  const auto count = static_cast<int>(devices.descriptions.size());
  if (count == 0) throw InputError("device {} is not usable: {}", name, devices.why_none);
  found.id = name.id.value_or(rank_on_host % count);
  if (*found.id >= count) {
    throw InputError("there is no device {}: the highest id on this host is {}", name, count - 1);
  }
  return found;
}

Context open_context(const DeviceRequest& request) {
  const DeviceName found = find_device(request.name, request.rank_on_host, request.ort);
  if (found.kind == DeviceKind::kCpu)
    return {.threads = request.threads, .precision = request.precision};
  return {request.threads,
          module_for(found, request.ort, request.on_cpu_ops)
              ->open(*found.id, request.precision, request.threads),
          request.on_cpu_ops};
}

}  // namespace shoal
