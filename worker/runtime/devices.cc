#include "worker/runtime/devices.h"

#include <dlfcn.h>

#include <filesystem>

#include "worker/backend/module.h"

namespace shoal {
namespace {

// The library stays loaded, because devices and their exceptions outlive the module object.
std::unique_ptr<DeviceModule> load_module(DeviceKind kind) {
  if (kind == DeviceKind::kAscend) throw Error("this version has no back end for it");
  const auto program = std::filesystem::read_symlink("/proc/self/exe");
  const auto path = program.parent_path().parent_path() / "lib/libshoal_cuda.so";
  if (!std::filesystem::exists(path)) {
    throw Error("{} is missing: ./dev build makes it where CUDA 13 and cuDNN 9 are installed",
                path.string());
  }
  void* library = ::dlopen(path.c_str(), RTLD_NOW);
  void* make = library != nullptr ? ::dlsym(library, "shoal_device_module") : nullptr;
  if (make == nullptr) throw Error("cannot load the CUDA module: {}", ::dlerror());
  return std::unique_ptr<DeviceModule>(reinterpret_cast<decltype(&shoal_device_module)>(make)());
}

}  // namespace

DeviceList list_devices(DeviceKind kind) {
  if (kind == DeviceKind::kCpu) return {{"cpu"}};
  try {
    return {load_module(kind)->list()};
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

DeviceName find_device(const DeviceName& name, int rank_on_host) {
  DeviceKind kind = name.kind == DeviceKind::kAuto ? DeviceKind::kGpu : name.kind;
  DeviceList devices = list_devices(kind);
  if (name.kind == DeviceKind::kAuto && devices.descriptions.empty()) {
    kind = DeviceKind::kCpu;
    devices = list_devices(kind);
  }
  const auto count = static_cast<int>(devices.descriptions.size());
  if (count == 0) throw InputError("device {} is not usable: {}", name, devices.why_none);
  const int id = name.id.value_or(rank_on_host % count);
  if (id >= count) {
    throw InputError("there is no device {}: the highest id on this host is {}", name, count - 1);
  }
  return {kind, id};
}

Context open_context(const DeviceRequest& request) {
  const auto [kind, id] = find_device(request.name, request.rank_on_host);
  if (kind == DeviceKind::kCpu) return {request.threads};
  return {request.threads, load_module(kind)->open(*id, request.precision, request.threads)};
}

}  // namespace shoal
