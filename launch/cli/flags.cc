#include "launch/cli/flags.h"

namespace shoal::launch {

void add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                  const std::string& type, const std::string& help) {
  add_value(command, flag, values, type, help + " (repeatable)")->allow_extra_args(false);
}

void add_timeout(CLI::App& command, double& seconds, const std::string& help) {
  add_number(command, "--timeout", seconds, 0.001, 1e9, help)->type_name("SECONDS");
}

void add_ort(CLI::App& command, OrtFlags& flags) {
  add_value(command, "--ort-library", flags.library, "FILE",
            "libonnxruntime.so, for ascend and ort:PROVIDER");
  add_repeated(command, "--ort-option", flags.options, "KEY=VALUE", "An option of the provider");
}

void add_device(CLI::App& command, DeviceFlags& flags) {
  add_device_name(command, flags.device)->capture_default_str();
  add_value(command, "--precision", flags.precision, "fp32|tf32|bf16", "Of matrix products")
      ->capture_default_str();
  add_ort(command, flags.ort);
}

void add_security(CLI::App& command, SecurityFlags& flags) {
  add_secret_file(command, flags.secret_file);
  command.add_flag("--no-encryption", flags.no_encryption,
                   "Only authenticate the traffic of parameter servers");
}

CLI::Option* add_model(CLI::App& command, ModelFlags& model) {
  CLI::Option* path = add_argument(command, "MODEL", model.path,
                                   "An ONNX, TensorFlow or Paddle model, or a run folder");
  add_value(command, "--signature", model.signature, "NAME",
            "Of a SavedModel, in place of its default");
  add_repeated(command, "--input-shape", model.input_shapes, "NAME=SIZE,SIZE",
               "An input's shape, with -1 for any size");
  return path;
}

}  // namespace shoal::launch
