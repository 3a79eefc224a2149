#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "launch/commands/devices.h"
#include "launch/commands/model_flags.h"
#include "launch/commands/security_flags.h"

// Flags that several commands have. `type` is what the help shows as a flag's value, and shell
// completion goes by it: see completion.h.
namespace shoal::launch {

template <typename Value>
CLI::Option* add_value(CLI::App& command, const std::string& flag, Value& value,
                       const std::string& type, const std::string& help) {
  return command.add_option(flag, value, help)->type_name(type);
}

// A required positional argument. Its name stands for its type.
template <typename Value>
CLI::Option* add_argument(CLI::App& command, const std::string& name, Value& value,
                          const std::string& help) {
  return add_value(command, name, value, "", help)->required();
}

template <typename Number, typename Limit>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Number& number, Limit least,
                        Limit most, const std::string& help) {
  return add_value(command, flag, number, "N", help)
      ->capture_default_str()
      ->check(CLI::Range(least, most).description(""));
}

// Of processes or threads.
template <typename Count>
CLI::Option* add_count(CLI::App& command, const std::string& flag, Count& count, int least,
                       const std::string& help) {
  constexpr int kMost = 1024;
  return add_number(command, flag, count, least, kMost, help);
}

template <typename Name>
CLI::Option* add_device_name(CLI::App& command, Name& name) {
  return add_value(command, "--device", name, "cpu|gpu|auto|NAME",
                   "Also gpu:ID, ascend[:ID] or ort:PROVIDER; see shoal devices");
}

template <typename File>
void add_secret_file(CLI::App& command, File& file) {
  add_value(command, "--secret-file", file, "FILE",
            "The cluster's secret; by default $SHOAL_SECRET_FILE");
}

// One value each time it is given, so that it never swallows a positional argument.
void add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                  const std::string& type, const std::string& help);
void add_timeout(CLI::App& command, double& seconds, const std::string& help);
void add_ort(CLI::App& command, OrtFlags& flags);
void add_device(CLI::App& command, DeviceFlags& flags);
void add_security(CLI::App& command, SecurityFlags& flags);
// Returns the argument MODEL.
CLI::Option* add_model(CLI::App& command, ModelFlags& model);

}  // namespace shoal::launch
