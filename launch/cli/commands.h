#pragma once

#include <string>
#include <vector>

#include "launch/cli/command_line.h"

namespace shoal::launch {

// Each adds some commands, with their flags and help. `shoal --help` lists them as they are added.
void add_init_command(CommandLine& line);
void add_training_commands(CommandLine& line);
void add_model_commands(CommandLine& line);
// `arguments` is the whole command, which each of its workers gets too.
void add_serve_command(CommandLine& line, const std::vector<std::string>& arguments);
void add_cluster_commands(CommandLine& line);
void add_help_commands(CommandLine& line);

}  // namespace shoal::launch
