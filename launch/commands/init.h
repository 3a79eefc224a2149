#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/commands/model_flags.h"

namespace shoal::launch {

struct InitOptions {
  Path data;
  std::optional<Path> eval;
  std::string label;
  std::optional<std::string> positive;
  std::string loss;   // Empty: by the labels.
  std::string names;  // With commas between.
  std::vector<std::string> ignored;
  std::vector<std::string> ids;
  std::vector<std::string> numbers;
  ModelFlags model;          // Its path may be empty, or the name of an architecture.
  std::string model_output;  // Empty: the likeliest.
  std::string architecture;
  int64_t max_bad_rows = 0;
  int64_t seed = 0;
  Path output = ".";  // A folder, or a file whose name ends in .toml.
  bool force = false;
};

// `shoal init`. Throws Error, and has then written nothing.
void init_command(const InitOptions& options);

}  // namespace shoal::launch
